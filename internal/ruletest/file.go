// Package ruletest runs a script of timed events against rules, on the real engine
// and fake time, and compares the notifications with those expected. It sends nothing.
package ruletest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/rules"
)

// File is a file of tests.
type File struct {
	// Rules is the path of the rules, which the file gives relative to itself.
	Rules string `yaml:"rules"`
	Tests []Test `yaml:"tests"`
}

// Test is one script. Its times count from its start.
type Test struct {
	Name string `yaml:"name"`
	// Start is a time in the rules' zone, such as "2030-01-07 09:00".
	Start string `yaml:"start"`
	// For defaults to an hour past the last event or expectation.
	For    duration              `yaml:"for"`
	Events []placed[event]       `yaml:"events"`
	Expect []placed[expectation] `yaml:"expect"`

	file string
}

// event is something that happens. Exactly one of its verbs is set, and names what it happens to.
type event struct {
	At    duration `yaml:"at"`
	Every duration `yaml:"every"`
	Until duration `yaml:"until"`

	Fire     string `yaml:"fire"`
	Report   string `yaml:"report"`
	Resolve  string `yaml:"resolve"`
	Recover  string `yaml:"recover"`
	Ack      string `yaml:"ack"`
	Silence  string `yaml:"silence"`
	Check    string `yaml:"check"`
	Ping     string `yaml:"ping"`
	Notifier string `yaml:"notifier"`

	Labels   map[string]string `yaml:"labels"`
	Priority string            `yaml:"priority"`
	Summary  string            `yaml:"summary"`
	Version  *int64            `yaml:"version"`
	For      duration          `yaml:"for"`
	Result   string            `yaml:"result"`
	Finding  string            `yaml:"finding"`
}

// expectation is a notification. What it leaves out may be anything, but for its status.
type expectation struct {
	At       duration          `yaml:"at"`
	Within   duration          `yaml:"within"`
	Notify   string            `yaml:"notify"`
	Alert    string            `yaml:"alert"`
	Labels   map[string]string `yaml:"labels"`
	Status   string            `yaml:"status"`
	Reason   string            `yaml:"reason"`
	Priority string            `yaml:"priority"`
	// Alerts is how many a group's message lists, and Times how many such messages there are.
	Alerts int `yaml:"alerts"`
	Times  int `yaml:"times"`
}

// placed is a value that knows where in the file it stands.
type placed[T any] struct {
	value        T
	line, column int
}

func (p *placed[T]) UnmarshalYAML(node *yaml.Node) error {
	p.line, p.column = node.Line, node.Column
	return node.Load(&p.value, yaml.WithKnownFields())
}

func (p *placed[T]) problem(file, format string, args ...any) error {
	return rules.Problems{{Position: rules.Position{File: file, Line: p.line, Column: p.column}, Cause: fmt.Sprintf(format, args...)}}
}

type duration time.Duration

func (d *duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := rules.ParseDuration(node.Value)
	if node.Value == "0" {
		parsed, err = 0, nil
	}
	if *d = duration(parsed); err == nil && parsed < 0 {
		err = errors.New("a time must not be negative")
	}
	return err
}

// Read reads a file of tests. Its errors give file:line:column.
func Read(path string) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file := new(File)
	if err := yaml.Load(text, file, yaml.WithKnownFields()); err != nil {
		if file.Rules != "" || len(file.Tests) > 0 {
			return nil, problems(path, err)
		}
		return nil, fmt.Errorf("%w\na test file has `rules`, the path of the rules, and `tests`; this may be a rules file", problems(path, err))
	}
	if file.Rules == "" || len(file.Tests) == 0 {
		return nil, fmt.Errorf("%s: a test file needs `rules`, the path of the rules, and `tests`, a list", path)
	}
	if !filepath.IsAbs(file.Rules) {
		file.Rules = filepath.Join(filepath.Dir(path), file.Rules)
	}
	for i := range file.Tests {
		test := &file.Tests[i]
		test.file, test.Name = path, cmp.Or(test.Name, fmt.Sprint("test ", i+1))
	}
	return file, nil
}

var (
	unknownField = regexp.MustCompile(`field (\S+) not found in type .*`)
	wrongType    = regexp.MustCompile(`cannot construct (.*) into .*`)
)

// problems words the library's errors without Go's types.
func problems(path string, err error) (list rules.Problems) {
	var all []*yaml.LoadError
	if many, ok := errors.AsType[*yaml.LoadErrors](err); ok {
		all = many.Errors
	} else if one, ok := errors.AsType[*yaml.LoadError](err); ok {
		all = append(all, one)
	} else {
		all = append(all, &yaml.LoadError{Message: err.Error()})
	}
	for _, e := range all {
		cause := unknownField.ReplaceAllString(e.Message, "there is no key `$1` here")
		cause = wrongType.ReplaceAllString(cause, "this key cannot take $1")
		cause = strings.NewReplacer("!!seq", "a list", "!!map", "a map", "!!str", "the text").Replace(cause)
		list = append(list, rules.Problem{Position: rules.Position{File: path, Line: e.Mark.Line, Column: e.Mark.Column}, Cause: cause})
	}
	return list
}
