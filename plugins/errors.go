package plugins

import (
	"errors"
	"fmt"
	"time"
)

// SendError says what to do about a failed send.
type SendError struct {
	Err error
	// Permanent says that the same send would fail again.
	Permanent bool
	// Wait is how long the service asked to be left alone.
	Wait time.Duration
}

func (e *SendError) Error() string { return e.Err.Error() }
func (e *SendError) Unwrap() error { return e.Err }

// Permanent marks an error that no retry can mend.
func Permanent(err error) error { return &SendError{Err: err, Permanent: true} }

// RetryAfter marks an error after which the next try must wait.
func RetryAfter(wait time.Duration, err error) error { return &SendError{Err: err, Wait: wait} }

// Classify returns what err says about retrying. A plain error is temporary.
func Classify(err error) SendError {
	if marked, ok := errors.AsType[*SendError](err); ok {
		return SendError{Err: err, Permanent: marked.Permanent, Wait: marked.Wait}
	}
	return SendError{Err: err}
}

// SettingError points at the setting that a constructor refuses, so that Belfry
// can give its file and line. Report several with errors.Join.
type SettingError struct {
	// Name is the setting's path under `with`, such as "tls.ca_file" or "to.1".
	// "template" is the notifier's template.
	Name  string
	Cause string
}

func (e *SettingError) Error() string { return e.Name + ": " + e.Cause }

// BadSetting returns a SettingError. Never put a secret's value in it.
func BadSetting(name, format string, args ...any) error {
	return &SettingError{Name: name, Cause: fmt.Sprintf(format, args...)}
}
