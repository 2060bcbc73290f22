// Package reply is what Belfry's HTTP handlers share: reading a bounded body, and
// turning values and errors into replies.
package reply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/delivery"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/silences"
)

// MaxBody is how many bytes a request may hold.
const MaxBody = 8 << 20

// ErrTooLarge reports a request past MaxBody.
var ErrTooLarge = errors.New("a request may hold 8 MB; send the rest in another")

// Problem is the body of an error reply.
type Problem struct {
	Error string `json:"error"`
}

// ReadBody appends a request's body to buf.
func ReadBody(w http.ResponseWriter, r *http.Request, buf *bytes.Buffer) error {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return desk.BadRequest("a body must not be compressed")
	}
	if r.ContentLength > MaxBody {
		return ErrTooLarge
	}
	// A length that is only claimed earns no more than this.
	buf.Grow(int(min(r.ContentLength, 256<<10)) + bytes.MinRead)
	_, err := buf.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return ErrTooLarge
	} else if err != nil {
		return desk.BadRequest("reading the body: %w", err)
	}
	return nil
}

// ReadJSON decodes a body, which may be empty. Unknown fields are refused unless lenient.
func ReadJSON(w http.ResponseWriter, r *http.Request, into any, lenient bool) error {
	var buf bytes.Buffer
	if err := ReadBody(w, r, &buf); err != nil {
		return err
	}
	body := bytes.TrimSpace(bytes.TrimPrefix(buf.Bytes(), []byte("\uFEFF")))
	if len(body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if !lenient {
		decoder.DisallowUnknownFields()
	}
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(mismatch.Field, "it"), mismatch.Value)
	} else if err == nil && decoder.More() {
		err = errors.New("there is more after its end")
	}
	if err != nil {
		return desk.BadRequest("the body: %.300s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// JSON sends a value.
func JSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // only a client that has left can make this fail
}

// Error sends an error whose text holds no secret.
func Error(w http.ResponseWriter, err error, redact func(string) string) {
	status := StatusOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Belfry"`)
	}
	JSON(w, status, Problem{redact(err.Error())})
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

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// ReadAlerts reads a body of alerts with one of intake's readers.
func ReadAlerts(w http.ResponseWriter, r *http.Request, read func([]byte) (intake.Batch, error)) (intake.Batch, error) {
	buf := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buf)
	buf.Reset()
	if err := ReadBody(w, r, buf); err != nil {
		return intake.Batch{}, err
	}
	batch, err := read(buf.Bytes())
	if err != nil {
		return batch, desk.BadRequest("%w", err)
	}
	return batch, nil
}
