package intake

import (
	"fmt"
	"strings"
	"time"
)

// endOfTime is 9000-01-01. A later time could pass the years that JSON can hold, in some zone.
const endOfTime = 221_845_392_000

// Time is a time in a request's JSON. It is read as an alert's times are, and is in UTC.
type Time time.Time

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := parseTime(text)
	*t = Time(parsed)
	return err
}

// parseTime returns zero for no text and for the zero time, which is how amtool says "not given".
func parseTime(text []byte) (t time.Time, err error) {
	if len(text) > 0 && t.UnmarshalText(text) != nil {
		t, err = parseTypedTime(string(text))
	}
	switch {
	case t.Unix() <= 0:
		return time.Time{}, err
	case t.Unix() > endOfTime:
		return time.Unix(endOfTime, 0).UTC(), nil
	default:
		return t.UTC(), nil
	}
}

// parseTypedTime reads what scripts write in place of RFC 3339. It never guesses
// a zone: a wrong guess can put an end in the past, and so resolve the alert.
func parseTypedTime(text string) (time.Time, error) {
	tidy := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, tidy); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time with a zone, such as 2030-01-31T12:00:00Z", text)
}
