package post

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
)

// maxWait keeps a wrong Retry-After from holding alerts back for hours.
const maxWait = 15 * time.Minute

// StatusError is a refusal. Its status is 200 where a service refuses in the body alone.
type StatusError struct {
	Status int
	// Detail is the service's own short explanation, if it gave one.
	Detail string
}

func (e *StatusError) Error() string {
	switch {
	case e.Detail == "":
		return fmt.Sprintf("answered %d", e.Status)
	case e.Status == http.StatusOK:
		return "answered " + e.Detail
	default:
		return fmt.Sprintf("answered %d: %s", e.Status, e.Detail)
	}
}

// HasStatus reports whether err is a reply with the given status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*StatusError](err)
	return ok && refusal.Status == status
}

// Refusal turns a reply into an error that says whether and when to retry.
func (e *Endpoint) Refusal(status int, header http.Header, body []byte) error {
	detail, seconds := explanation(body)
	if status/100 == 3 {
		detail = "a redirect that is not safe to follow; give the final URL"
	}
	err := &StatusError{Status: status, Detail: e.secrets.Line(detail)}
	if !temporary(status) {
		return plugins.Permanent(err)
	}
	if seconds = min(max(seconds, retryAfter(header)), maxWait.Seconds()); seconds > 0 {
		return plugins.RetryAfter(time.Duration(seconds*float64(time.Second)), err)
	}
	return err
}

// temporary is false only where waiting cannot help.
func temporary(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, // a secret is being replaced
		http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusMisdirectedRequest: // a gateway has lost its route during a deploy
		return true
	case http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, // as to a maintenance page
		http.StatusConflict, // the same Idempotency-Key is still being handled
		http.StatusRequestTimeout, http.StatusLocked, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	default:
		return status >= http.StatusInternalServerError
	}
}

// retryAfter reads the header as seconds, or as a date on the server's own clock.
func retryAfter(header http.Header) (seconds float64) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return seconds
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return until.Sub(now).Seconds()
}

// explanation finds the cause, and the seconds to wait, wherever the services put them.
func explanation(body []byte) (detail string, wait float64) {
	text := strings.TrimSpace(string(body))
	if strings.HasPrefix(text, "<") {
		return "", 0 // an error page says no more than its status
	}
	if !json.Valid(body) {
		return text, 0
	}
	var reply struct {
		Error       any
		Errors      []string
		Description string
		Message     string
		RetryAfter  float64 `json:"retry_after"`
		Parameters  struct {
			RetryAfter float64 `json:"retry_after"`
		}
	}
	_ = json.Unmarshal(body, &reply) // a field of another shape just stays empty
	if nested, ok := reply.Error.(map[string]any); ok {
		reply.Error = nested["message"]
	}
	cause, _ := reply.Error.(string)
	detail = cmp.Or(strings.Join(reply.Errors, "; "), reply.Description, cause, reply.Message)
	return detail, max(reply.RetryAfter, reply.Parameters.RetryAfter)
}
