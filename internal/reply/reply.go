// Package reply is what Belfry's HTTP handlers share: reading a request within
// bounds, and turning values and errors into replies.
package reply

import (
	"bufio"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"slices"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/delivery"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/silences"
)

// Problem is the body of an error reply.
type Problem struct {
	Error string `json:"error"`
}

// JSON sends a value.
func JSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		JSON(w, http.StatusInternalServerError, Problem{"writing the reply: " + err.Error()})
		return
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Belfry"`)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // only a client that has left can make this fail
}

// List sends a JSON list of any length, and holds one item at a time. After a
// failure the list is left open, so that a part cannot pass for the whole.
func List[T any](w http.ResponseWriter, items iter.Seq[T]) {
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, 64<<10) // its first error sticks, and Encode returns it
	defer out.Flush()
	encoder, separator := json.NewEncoder(out), ""
	_, _ = out.WriteString("[")
	for item := range items {
		_, _ = out.WriteString(separator)
		if separator = ","; encoder.Encode(item) != nil {
			return
		}
	}
	_, _ = out.WriteString("]\n")
}

// Error sends an error whose text holds no secret.
func Error(w http.ResponseWriter, err error, redact func(string) string) {
	JSON(w, StatusOf(err), Problem{redact(err.Error())})
}

// StatusOf returns the HTTP status for an error. What is not the caller's doing is the store's.
func StatusOf(err error) int {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	_, overlaps := errors.AsType[*jobs.OverlapError](err)
	switch {
	case is(desk.ErrBadRequest, silences.ErrInvalid, heartbeats.ErrBadPing):
		return http.StatusBadRequest
	case is(access.ErrNoToken):
		return http.StatusUnauthorized
	case is(access.ErrForbidden):
		return http.StatusForbidden
	case is(desk.ErrNoAlert, silences.ErrNotFound, delivery.ErrNoDeadLetter, heartbeats.ErrUnknown, checks.ErrUnknownCheck,
		jobs.ErrUnknownJob, jobs.ErrUnknownRun, jobs.ErrOutputGone):
		return http.StatusNotFound
	case is(desk.ErrNotFiring, jobs.ErrNotRunning) || overlaps:
		return http.StatusConflict
	case is(ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	default:
		return http.StatusServiceUnavailable
	}
}
