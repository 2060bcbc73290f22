package plugins

import (
	"crypto/rand"
	"strings"
	"time"
)

// Sample returns a firing notification that says that it is a test. Each has an
// ID and a Subject of its own, so that no service takes it for a repeat.
func Sample() Notification {
	id := strings.ToLower(rand.Text()[:16])
	return Notification{
		ID:       "test-" + id,
		Subject:  id,
		Notifier: "test",
		Status:   Firing,
		Reason:   ReasonTest,
		Priority: P3,
		Alerts: []Alert{{
			ID:          id,
			Name:        "BelfryTest",
			Status:      Firing,
			Priority:    P3,
			Labels:      map[string]string{"alertname": "BelfryTest", "service": "belfry"},
			Summary:     "This is a test notification",
			Description: "Nothing is wrong. If you can read this, the notifier works.",
			StartsAt:    time.Now().UTC().Truncate(time.Second),
		}},
	}
}
