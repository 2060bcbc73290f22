package rules

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

const maxNameBytes = 200

// convert gives a text the meaning that its declaration calls for. YAML's own
// guesses are not used, so 010 is ten as a number and "010" as text.
func convert(k *key, text string) (any, error) {
	if len(k.Enum) > 0 {
		return parseEnum(k.Enum, strings.TrimSpace(text))
	}
	switch trimmed := strings.TrimSpace(text); k.Kind {
	case plugins.KindBool:
		return parseBool(trimmed)
	case plugins.KindInt, kindCount, kindTimes:
		return parseInt(k.Kind, trimmed)
	case plugins.KindFloat:
		return parseFloat(trimmed)
	case plugins.KindDuration, kindSpan, kindInterval:
		return parseLength(k.Kind, trimmed)
	case kindName, kindLabel:
		return trimmed, checkName(k.Kind, trimmed)
	case kindMatchers:
		return labels.ParseMatchers(text)
	case kindZone:
		return parseZone(trimmed)
	case kindClock:
		return parseClock(trimmed)
	case kindDays:
		return parseDays(trimmed)
	case kindURL:
		return parseBaseURL(trimmed)
	default:
		return text, nil
	}
}

func parseEnum(choices []string, text string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(choice, text) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%.40q is not allowed: use %s", text, oneOf(choices))
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is not true or false", text)
}

func parseInt(kind plugins.Kind, text string) (int, error) {
	n, err := strconv.Atoi(text)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%.40q is too large", text)
	case err != nil:
		return 0, fmt.Errorf("%.40q is not a whole number", text)
	case kind == kindCount && n < 0:
		return 0, errors.New("must be at least 0")
	case kind == kindTimes && n < 1:
		return 0, errors.New("must be at least 1")
	}
	return n, nil
}

func parseFloat(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(n, 0) || math.IsNaN(n) {
		return 0, fmt.Errorf("%.40q is not a number such as 3 or 0.5", text)
	}
	return n, nil
}

func parseLength(kind plugins.Kind, text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	switch {
	case err != nil:
		return 0, err
	case d > 100*365*day: // far enough from overflow that durations can be added up
		return 0, errors.New("must be at most 100 years")
	case kind == kindInterval && d < time.Second:
		return 0, errors.New("must be at least 1s")
	case kind == kindSpan && d < time.Millisecond:
		return 0, errors.New("must be at least 1ms")
	}
	return d, nil
}

func checkName(kind plugins.Kind, name string) error {
	switch {
	case name == "":
		return errors.New("must not be empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("may hold %d bytes", maxNameBytes)
	case strings.ContainsFunc(name, isInvisible):
		return fmt.Errorf("%.40q holds a line break, an unusual space or an invisible character", name)
	case kind == kindLabel && strings.ContainsAny(name, ",;= "):
		return fmt.Errorf("%.40q is not a label's name: write several as [a, b]", name)
	}
	return nil
}

// isInvisible lets joiners pass, since emoji and several scripts need them.
func isInvisible(r rune) bool { return !unicode.IsPrint(r) && !unicode.Is(unicode.Join_Control, r) }

func parseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if strings.EqualFold(name, "Local") || strings.EqualFold(name, "localtime") {
		return nil, errors.New("replicas must agree, so name a zone such as Europe/Copenhagen in place of the host's")
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("%.40q is not a time zone: use an IANA name such as Europe/Copenhagen, in that letter case", name)
	}
	return zone, nil
}

func parseClock(text string) (time.Duration, error) {
	if text == "24:00" || text == "24:00:00" {
		return day, nil
	}
	for _, layout := range [...]string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Sub(t.Truncate(day)), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a time of day from 00:00 to 24:00", text)
}

// parseDays reads a day such as sat or Saturday, or a range such as fri-mon.
func parseDays(text string) ([]time.Weekday, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, last := weekday(from), weekday(to)
	if first < 0 || last < 0 {
		return nil, fmt.Errorf("%.40q is not a day: write days like [mon-wed, sat]", text)
	}
	days := []time.Weekday{first}
	for !slices.Contains(days, last) {
		days = append(days, (first+time.Weekday(len(days)))%7)
	}
	return days, nil
}

func weekday(text string) time.Weekday {
	text = strings.ToLower(strings.TrimSpace(text))
	for d := time.Sunday; d <= time.Saturday; d++ {
		if len(text) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), text) {
			return d
		}
	}
	return -1
}

// parseBaseURL returns a URL to which paths can be appended.
func parseBaseURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("must be a URL such as https://belfry.example.com")
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return "", errors.New("goes into every message, so it cannot have a password, a query or a fragment")
	}
	return strings.TrimRight(u.String(), "/"), nil
}
