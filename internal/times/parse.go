package times

import (
	"errors"
	"strings"
	"time"
)

// Parse reads a time as people type it, in the zone of now. It takes a time of day for the next time that the clock shows it.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), "T", " ", 1)
	for _, layout := range []string{time.DateTime + "Z07:00", "2006-01-02 15:04Z07:00", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
	}
	clock, err := time.Parse("15:04", text)
	if err != nil {
		return time.Time{}, errors.New("write it like 18:00, 2030-05-01, '2030-05-01 18:00' or 2030-05-01T18:00:00Z")
	}
	t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), 0, 0, now.Location())
	if !t.After(now) {
		t = t.AddDate(0, 0, 1)
	}
	return t, nil
}
