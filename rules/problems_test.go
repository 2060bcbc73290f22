package rules_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/rules"
)

const secret = "s3cr3t-Zq81-never-shown-anywhere"

type badFile struct{ name, text, want string }

// badFiles reads cases of the form "== name", the rules, "=>", the problems.
func badFiles(t testing.TB) (cases []badFile) {
	all, err := os.ReadFile("testdata/bad.txt")
	require.NoError(t, err)
	for _, block := range strings.Split("\n"+string(all), "\n== ")[1:] {
		name, rest, _ := strings.Cut(block, "\n")
		text, want, _ := strings.Cut(rest, "=>\n")
		cases = append(cases, badFile{name, text, strings.TrimSpace(want)})
	}
	return cases
}

func TestBadFiles(t *testing.T) {
	for _, bad := range badFiles(t) {
		t.Run(bad.name, func(t *testing.T) {
			_, err := rules.Parse("r.yaml", []byte(bad.text), options("TOKEN="+secret, "EMPTY=", "URL=https://me:pa55/word@example.com"))
			assert.EqualError(t, err, bad.want)
		})
	}
}

func TestLimitsAndEncodings(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	mergeBomb := "x-0: &a0 {a: b}\n"
	chain := "x-0: &a0 [x]\n"
	for i := 1; i < 60; i++ {
		aliases := strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10)
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, aliases)
		mergeBomb += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, aliases)
		chain += fmt.Sprintf("x-%d: &a%[1]d [*a%d]\n", i, i-1)
	}
	longTexts := "x-a: &a " + strings.Repeat("x", 1<<20) + "\nx-b: [" + strings.Repeat("*a, ", 200) + "]"
	for text, want := range map[string]string{
		bomb:      "the rules hold more than 2000000 values",
		mergeBomb: "the rules hold more than 2000000 values",
		longTexts: "the rules hold more than 2000000 values",
		chain:     "r.yaml:51:7: values are nested more than 50 deep",
		"x-a: " + strings.Repeat("[", 60) + strings.Repeat("]", 60): "values are nested more than 50 deep",
		"x-a: " + strings.Repeat("[", 1<<20):                        "depth",
		"x-a: &a [*a]":                                              "r.yaml:1:10: an alias must follow the whole of its anchor",
		strings.Repeat("#", 8<<20+1):                                "r.yaml: the file is larger than 8 MB",
		"jobs:\n  - name: caf\xe9\n":                                "r.yaml:2:14: this is not UTF-8 text",
		"timezone:\u00a0UTC\njobs: []\n":                            "r.yaml:1:1: mapping values are not allowed in this context: the line has a no-break space",
		"```yaml\njobs: []\n```\n":                                  "remove the Markdown fence",
		"alerts: [{name: 👨\u200d💻}, {name: a\u00a0b}]":              `r.yaml:1:30: name: "a\u00a0b" holds`,
		"jobs:\n\t- name: a\n":                                      "indent with spaces, not tabs",
	} {
		_, err := rules.Parse("r.yaml", []byte(text), options())
		assert.ErrorContains(t, err, want)
	}
}
