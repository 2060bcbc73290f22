package scheduler

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

var shorthands = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

// field is one column of a crontab line.
type field struct {
	name      string
	low, high int
	// names stand for low, low+1 and so on.
	names []string
}

var cronFields = [...]field{
	{name: "second", high: 59},
	{name: "minute", high: 59},
	{name: "hour", high: 23},
	{name: "day of the month", low: 1, high: 31},
	{name: "month", low: 1, high: 12, names: []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}},
	{name: "day of the week", high: lateSunday, names: []string{
		"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday",
	}},
}

// lateSunday is Sunday's second number, at the end of the week.
const lateSunday = 7

// ParseCron reads the five time fields of a Linux crontab line, which a field
// of seconds may precede, or a shorthand such as @daily. Its times are those of
// zone, or of UTC if zone is nil.
//
// A time of day that daylight saving skips has its window when the gap ends,
// and one that it repeats has one window, the first. A schedule for every hour
// goes by the clock as it is, and so does, in a repeated hour, one whose minute
// field begins with *.
func ParseCron(spec string, zone *time.Location) (Schedule, error) {
	words := strings.Fields(strings.ToLower(spec))
	columns, err := cronColumns(words)
	if err != nil {
		return nil, err
	}
	c := &cron{spec: strings.Join(words, " "), zone: zone}
	if zone == nil {
		c.zone = time.UTC
	}
	for i, values := range []*set{&c.seconds, &c.minutes, &c.hours, &c.days, &c.months, &c.weekdays} {
		if *values, err = cronFields[i].parse(columns[i]); err != nil {
			return nil, fmt.Errorf("%s %.40q: %w", cronFields[i].name, columns[i], err)
		}
	}
	if c.weekdays.has(lateSunday) {
		c.weekdays |= 1 << time.Sunday
	}
	// As in cron, only the first character counts: */2 is a star and 1-31 is not.
	starred := func(column int) bool { return columns[column][0] == '*' }
	c.eitherDay = !starred(3) && !starred(5)
	c.fillsGaps = c.hours != 1<<24-1
	c.skipsRepeats = c.fillsGaps && !starred(1)
	if _, fires := c.firstMatch(0, horizon); !fires {
		return nil, errors.New("it never fires: none of its months has such a day")
	}
	return c, nil
}

// EitherDay reports whether s is a cron schedule that restricts both the day of
// the month and the day of the week, and so fires on days that fit either.
func EitherDay(s Schedule) bool {
	c, ok := s.(*cron)
	return ok && c.eitherDay
}

// cronColumns returns the six fields that the words stand for.
func cronColumns(words []string) ([]string, error) {
	switch {
	case len(words) == 0:
		return nil, errors.New(`it is empty: write five fields, such as "30 2 * * *"`)
	case strings.HasPrefix(words[0], "tz=") || strings.HasPrefix(words[0], "cron_tz="):
		return nil, errors.New("the zone is not part of the schedule: give it as the timezone")
	case words[0] == "@reboot":
		return nil, errors.New("@reboot names no time on which replicas can agree")
	case words[0] == "@every":
		return nil, errors.New("an interval is not a cron schedule: give it as `every`")
	case words[0][0] == '@':
		long, known := shorthands[strings.Join(words, " ")]
		if !known {
			return nil, fmt.Errorf("%.40q is none of @yearly, @annually, @monthly, @weekly, @daily, @midnight and @hourly",
				strings.Join(words, " "))
		}
		return cronColumns(strings.Fields(long))
	case len(words) == 5:
		return append([]string{"0"}, words...), nil
	case len(words) == 6:
		return words, nil
	default:
		return nil, fmt.Errorf("it needs 5 fields (minute, hour, day of the month, month, day of the week), "+
			"or 6 with the second first, and has %d", len(words))
	}
}

func (f field) parse(column string) (set, error) {
	var values set
	for item := range strings.SplitSeq(column, ",") {
		span, stepText, stepped := strings.Cut(item, "/")
		first, last, err := f.span(span, stepped)
		if err != nil {
			return 0, err
		}
		step := uint64(1)
		if stepped {
			if step, err = strconv.ParseUint(stepText, 10, 16); err != nil || step == 0 {
				return 0, fmt.Errorf("the step %.20q is not a number from 1 up", stepText)
			}
		}
		for value := first; value <= last; value += int(step) {
			values |= 1 << value
		}
	}
	return values, nil
}

// span reads *, a value or a range. A lone value with a step runs to the field's end.
func (f field) span(text string, stepped bool) (first, last int, err error) {
	if text == "*" {
		return f.low, f.high, nil
	}
	from, to, ranged := strings.Cut(text, "-")
	first, err = f.value(from)
	switch {
	case err != nil:
		return 0, 0, err
	case !ranged && stepped:
		return first, f.high, nil
	case !ranged:
		return first, first, nil
	}
	if last, err = f.value(to); err != nil {
		return 0, 0, err
	}
	if f.high == lateSunday && last == 0 && first > 0 {
		last = lateSunday
	}
	if last < first {
		return 0, 0, fmt.Errorf("the range runs backwards: write %d-%d,%d-%d", first, f.high, f.low, last)
	}
	return first, last, nil
}

func (f field) value(text string) (int, error) {
	for i, name := range f.names {
		if len(text) >= 3 && strings.HasPrefix(name, text) {
			return f.low + i, nil
		}
	}
	n, err := strconv.ParseUint(text, 10, 8)
	switch {
	case err == nil && f.low <= int(n) && int(n) <= f.high:
		return int(n), nil
	case strings.Contains(text, "~"):
		return 0, errors.New("~ picks a random time, on which replicas cannot agree: pick one")
	case text == "?":
		return 0, errors.New("a crontab has no ?: write *")
	case f.names != nil:
		return 0, fmt.Errorf("%.20q is neither a number from %d to %d nor a name such as %.3s", text, f.low, f.high, f.names[0])
	default:
		return 0, fmt.Errorf("%.20q is not a number from %d to %d", text, f.low, f.high)
	}
}
