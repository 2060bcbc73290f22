package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/process"
	"github.com/belfry-alerts/belfry/plugins"
)

// patience is how long a check may take to notice that its context has ended. It
// outlasts the grace that a command gets.
const patience = process.DefaultGrace + time.Second

// ErrShutdown is why Drain ends a run.
var ErrShutdown = errors.New("the replica shut down")

// WithTimeout ends a context, with a cause that people can read, unless timeout is 0.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return "timed out after " + time.Duration(e).String() }
func (e timeoutError) Unwrap() error { return context.DeadlineExceeded }

// Call runs a check. A panic is an error, and a check that outstays its context is left behind.
func Call(ctx context.Context, check plugins.Check, run plugins.Run) (plugins.Result, error) {
	type answer struct {
		result plugins.Result
		err    error
	}
	answered := make(chan answer, 1)
	go func() {
		var a answer
		defer func() {
			if cause := recover(); cause != nil {
				a = answer{plugins.Result{Output: string(debug.Stack())}, fmt.Errorf("panic: %v", cause)}
			}
			answered <- a
		}()
		a.result, a.err = check.Check(ctx, run)
	}()
	var a answer
	select {
	case a = <-answered:
	case <-ctx.Done():
		select {
		case a = <-answered:
		case <-time.After(patience):
			a.err = ctx.Err()
		}
	}
	if ctx.Err() != nil && errors.Is(a.err, ctx.Err()) {
		a.err = context.Cause(ctx)
	}
	return a.result, a.err
}

// Clean returns a text as it may be stored: without secrets, valid, and no more than its last 64 KB.
func (o *Options) Clean(text string) string {
	if text = o.Redact(text); len(text) <= process.MaxOutput {
		return strings.ToValidUTF8(text, "\uFFFD")
	}
	return process.Tail([]byte(text))
}
