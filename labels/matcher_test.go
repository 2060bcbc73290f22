package labels_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/labels"
)

func TestParseMatchers(t *testing.T) {
	for text, want := range map[string]string{
		``:                                 `{}`,
		` { } `:                            `{}`,
		`a="b"`:                            `{a="b"}`,
		`{a = b , c!=d,e=~f|g, h!~"i.*",}`: `{a="b", c!="d", e=~"f|g", h!~"i.*"}`,
		`a=`:                               `{a=""}`,
		`team=data platform`:               `{team="data platform"}`,
		`url=http://x/?a=b`:                `{url="http://x/?a=b"}`,
		`owner=o'brien`:                    `{owner="o'brien"}`,
		`a='b,c'`:                          `{a="b,c"}`,
		"a=~`\\n`":                         `{a=~"\\n"}`,
		`code=~5\d{2}`:                     `{code=~"5\\d{2}"}`,
		`{code=~"5\d\\d"}`:                 `{code=~"5\\d\\d"}`,
		`a="say \"hi\"\n{x}"`:              `{a="say \"hi\"\n{x}"}`,
		`køn=høj, service.name=api`:        `{køn="høj", service.name="api"}`,
		`"my label"="x"`:                   `{"my label"="x"}`,
	} {
		got, err := labels.ParseMatchers(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.String(), text)
	}
}

func TestParseMatchersRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`NodeDown`:                               `expected =, !=, =~ or !~ after "NodeDown"`,
		`=b`:                                     `expected a label name at "=b"`,
		`a=b,,c=d`:                               `expected a label name at ",c=d"`,
		`""=b`:                                   `a matcher needs a label name`,
		`{a=b`:                                   `matchers that start with { must end with }`,
		`a=b}`:                                   `the value "b}" has an unpaired brace: quote the whole value`,
		`a="b`:                                   `the quote in "\"b" is not closed`,
		`a=“b”`:                                  `the value "“b”" needs a straight quote at each end`,
		`a="b" c="d"`:                            `expected a comma before "c=\"d\""`,
		`a=b and c=d`:                            `separate matchers with commas; if "b and c=d" is one value, quote it`,
		`a==b`:                                   `the operators are =, !=, =~ and !~; if "=b" is the value, quote it`,
		`a=~"x)|(y"`:                             `bad regular expression for "a": unexpected ): "x)|(y"`,
		"a=\xff":                                 `a matcher must be UTF-8 text`,
		"a=~" + strings.Repeat("x{999}", 99):     `bad regular expression for "a": it repeats too much`,
		"a=" + strings.Repeat("x", 16<<10+1):     `a matcher's name and value may hold 16 KB each`,
		strings.Repeat("a=b,", 101):              `there may be 100 matchers in a list`,
		strings.Repeat(" ", 64<<10) + "alert=no": `matchers may hold 64 KB of text`,
	} {
		_, err := labels.ParseMatchers(text)
		assert.EqualError(t, err, want)
	}
}

func TestMatches(t *testing.T) {
	set := labels.FromMap(map[string]string{"team": "data", "note": "a\nb"})
	for text, want := range map[string]bool{
		``: true, `team=data`: true, `team!=data`: false, `team=data, note=x`: false,
		`team=~dat`: false, `team=~web|data`: true, `team!~d.*`: false, `team=~(?i)DATA`: true, `note=~a.b`: true,
		`absent=""`: true, `absent!=""`: false, `absent=~.*`: true, `absent=~.+`: false, `absent!~x`: true,
	} {
		assert.Equal(t, want, parse(t, text).Matches(set), text)
	}
}

func parse(t require.TestingT, text string) labels.Matchers {
	matchers, err := labels.ParseMatchers(text)
	require.NoError(t, err)
	return matchers
}

func FuzzParseMatchers(f *testing.F) {
	for _, seed := range []string{`{a="b\n", c=~d.*}`, `"x y"!='\''`, "a!~`\\d`,", `a=b c`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if matchers, err := labels.ParseMatchers(text); err == nil && len(text) < 1000 {
			require.Equal(t, matchers.String(), parse(t, matchers.String()).String())
		}
	})
}

// The short cuts for regular expressions must agree with the regexp package.
func FuzzRegexp(f *testing.F) {
	for _, expression := range []string{`a|ab|`, `^(a|b)c?$`, `(?i)ab`, `[ab]+b.*`, `.*(ab|b.a)`, `a\x{fffd}`, `[^\s\S]`, `a{0}b`, `^a|b$`} {
		for _, value := range []string{"", "a", "ab", "AB", "bc", "a\xff", "b"} {
			f.Add(expression, value)
		}
	}
	f.Fuzz(func(t *testing.T, expression, value string) {
		m, err := labels.NewMatcher("x", labels.Regexp, expression)
		whole, wholeErr := regexp.Compile("^(?s:" + expression + ")$")
		if err != nil || wholeErr != nil {
			return
		}
		index := labels.NewIndex[int]()
		index.Add(labels.Matchers{m}, 1)
		require.Equal(t, whole.MatchString(value), m.MatchesValue(value))
		require.Equal(t, whole.MatchString(value), index.Matching(labels.Set{}.With("x", value), nil) != nil)
	})
}
