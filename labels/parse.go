package labels

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const quotes = "\"'`"

// ParseMatchers reads matchers that are separated by commas, such as
// {team="data", priority=~"P0|P1"}. The braces are optional, and so are the quotes
// around a value that has no comma. Inside quotes, as in Alertmanager, a backslash
// escapes only a quote, a backslash or n, so that "\d+" means what it seems to.
func ParseMatchers(text string) (Matchers, error) {
	if len(text) > maxTextBytes {
		return nil, fmt.Errorf("matchers may hold %d KB of text", maxTextBytes>>10)
	}
	rest, braced := strings.CutPrefix(strings.TrimSpace(text), "{")
	if braced {
		if rest, braced = strings.CutSuffix(rest, "}"); !braced {
			return nil, errors.New("matchers that start with { must end with }")
		}
	}
	var list Matchers
	for rest = strings.TrimSpace(rest); rest != ""; {
		if len(list) == maxMatchers {
			return nil, fmt.Errorf("there may be %d matchers in a list", maxMatchers)
		}
		m, after, err := cutMatcher(rest)
		if err != nil {
			return nil, err
		}
		after, comma := strings.CutPrefix(after, ",")
		if !comma && after != "" {
			return nil, fmt.Errorf("expected a comma before %.40q", after)
		}
		list, rest = append(list, m), strings.TrimSpace(after)
	}
	return list, nil
}

func cutMatcher(text string) (m Matcher, rest string, err error) {
	name, rest, err := cutName(text)
	if err != nil {
		return m, "", err
	}
	for _, op := range [...]Op{Regexp, NotRegexp, NotEqual, Equal} {
		if after, found := strings.CutPrefix(rest, op.String()); found {
			value, rest, err := cutValue(strings.TrimSpace(after))
			if err != nil {
				return m, "", err
			}
			m, err = NewMatcher(name, op, value)
			return m, rest, err
		}
	}
	return m, "", fmt.Errorf("expected =, !=, =~ or !~ after %.40q", name)
}

func cutName(text string) (name, rest string, err error) {
	if isQuoted(text) {
		return cutQuoted(text)
	}
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return !endsName(r) })
	if rest == text {
		return "", "", fmt.Errorf("expected a label name at %.40q", text)
	}
	return text[:len(text)-len(rest)], strings.TrimSpace(rest), nil
}

func endsName(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`{}!=~,\`+quotes, r) }

// cutValue refuses the unquoted values that are more likely slips than meant,
// since such a matcher would silently match nothing.
func cutValue(text string) (value, rest string, err error) {
	if isQuoted(text) {
		return cutQuoted(text)
	}
	value, _, _ = strings.Cut(text, ",")
	value, rest = strings.TrimSpace(value), text[len(value):]
	switch {
	case strings.HasPrefix(value, "="), strings.HasPrefix(value, "~"):
		err = fmt.Errorf("the operators are =, !=, =~ and !~; if %.40q is the value, quote it", value)
	case strings.ContainsFunc(value, unicode.IsSpace) && strings.ContainsAny(value, "=~"):
		err = fmt.Errorf("separate matchers with commas; if %.40q is one value, quote it", value)
	case strings.Contains(value, `"`), strings.HasPrefix(value, "“"), strings.HasPrefix(value, "‘"):
		err = fmt.Errorf("the value %.40q needs a straight quote at each end", value)
	case strings.Count(value, "{") != strings.Count(value, "}"):
		err = fmt.Errorf("the value %.40q has an unpaired brace: quote the whole value", value)
	}
	return value, rest, err
}

func isQuoted(text string) bool { return text != "" && strings.IndexByte(quotes, text[0]) >= 0 }

func cutQuoted(text string) (value, rest string, err error) {
	var out []byte
	for i, mark := 1, text[0]; i < len(text); i++ {
		c := text[i]
		if c == mark {
			return string(out), strings.TrimSpace(text[i+1:]), nil
		}
		if c == '\\' && mark != '`' && i+1 < len(text) {
			switch next := text[i+1]; next {
			case mark, '\\':
				c, i = next, i+1
			case 'n':
				c, i = '\n', i+1
			}
		}
		out = append(out, c)
	}
	return "", "", fmt.Errorf("the quote in %.40q is not closed", text)
}

func quote(text string) string {
	text = strings.ReplaceAll(text, `\`, `\\`)
	text = strings.ReplaceAll(text, `"`, `\"`)
	return `"` + strings.ReplaceAll(text, "\n", `\n`) + `"`
}
