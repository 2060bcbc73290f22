package labels

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of a matcher and of a list of them.
const (
	maxValueBytes   = 16 << 10
	maxTextBytes    = 64 << 10
	maxMatchers     = 100
	maxInstructions = 50_000 // of a compiled regular expression
)

// Op is how a matcher compares a label's value with its own.
type Op uint8

// The operators.
const (
	Equal Op = iota
	NotEqual
	Regexp
	NotRegexp
)

// String returns the operator as people write it.
func (op Op) String() string {
	switch op {
	case Equal:
		return "="
	case NotEqual:
		return "!="
	case Regexp:
		return "=~"
	case NotRegexp:
		return "!~"
	default:
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
}

// Matcher is a condition on one label. An absent label has the value "".
// One with a regular expression must come from NewMatcher or ParseMatchers.
type Matcher struct {
	Name  string
	Op    Op
	Value string

	pattern *pattern
}

// NewMatcher checks and compiles a matcher. A regular expression is in RE2
// syntax and must match the whole value.
func NewMatcher(name string, op Op, value string) (Matcher, error) {
	m := Matcher{Name: name, Op: op, Value: value}
	var err error
	switch {
	case name == "":
		err = errors.New("a matcher needs a label name")
	case len(name) > maxValueBytes || len(value) > maxValueBytes:
		err = fmt.Errorf("a matcher's name and value may hold %d KB each", maxValueBytes>>10)
	case !utf8.ValidString(name) || !utf8.ValidString(value):
		err = errors.New("a matcher must be UTF-8 text")
	case op > NotRegexp:
		err = fmt.Errorf("%v is not an operator", op)
	case op == Regexp || op == NotRegexp:
		if m.pattern, err = compilePattern(value); err != nil {
			err = fmt.Errorf("bad regular expression for %.40q: %w", name, err)
		}
	}
	if err != nil {
		return Matcher{}, err
	}
	return m, nil
}

// MatchesValue reports whether a label with this value meets the condition.
func (m Matcher) MatchesValue(value string) bool {
	if m.Op == Equal || m.Op == NotEqual {
		return (value == m.Value) == (m.Op == Equal)
	}
	return m.pattern.matches(value) == (m.Op == Regexp)
}

// String returns the matcher in the form that ParseMatchers reads.
func (m Matcher) String() string {
	name := m.Name
	if strings.ContainsFunc(name, endsName) {
		name = quote(name)
	}
	return name + m.Op.String() + quote(m.Value)
}

// Matchers is a list of conditions that must all hold. An empty list matches everything.
type Matchers []Matcher

// Matches reports whether the set meets every condition.
func (ms Matchers) Matches(set Set) bool {
	for i := range ms {
		if !ms[i].MatchesValue(set.Get(ms[i].Name)) {
			return false
		}
	}
	return true
}

// String returns the list as {name="value", ...}, which ParseMatchers reads.
func (ms Matchers) String() string {
	texts := make([]string, len(ms))
	for i, m := range ms {
		texts[i] = m.String()
	}
	return "{" + strings.Join(texts, ", ") + "}"
}

// pattern is a regular expression, with what an Index can know of its matches.
type pattern struct {
	// values lists every match, sorted, if there are few. Otherwise there is a regexp.
	values []string
	regexp *regexp.Regexp
	// Every match of regexp contains one of the fragments.
	fragments []string
}

func compilePattern(text string) (*pattern, error) {
	// Parsing it bare keeps a stray parenthesis from escaping the anchors.
	tree, err := syntax.Parse(text, syntax.Perl|syntax.DotNL)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("%s: %.40q", bad.Code, bad.Expr)
	} else if err != nil {
		return nil, err
	}
	if instructions(tree) > maxInstructions {
		return nil, errors.New("it repeats too much")
	}
	if values := expand(trimAnchors(tree)); values != nil {
		slices.Sort(values)
		return &pattern{values: slices.Compact(values)}, nil
	}
	compiled, err := regexp.Compile("^(?s:" + text + ")$")
	return &pattern{regexp: compiled, fragments: fragments(tree)}, err
}

func (p *pattern) matches(value string) bool {
	if p.regexp != nil {
		return p.regexp.MatchString(value)
	}
	_, found := slices.BinarySearch(p.values, value)
	return found
}
