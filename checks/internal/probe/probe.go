// Package probe holds what the built-in checks share.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
)

// Failed returns a result with one finding of the default name.
func Failed(format string, args ...any) plugins.Result {
	summary := fmt.Sprintf(format, args...)
	return plugins.Result{Findings: []plugins.Finding{{Summary: summary}}, Output: summary}
}

// Unreachable reports a target that gave no answer. The findings named in untold
// could not be looked for, so they are neither raised nor resolved. A run that was
// cancelled says nothing about its target, and is an error.
func Unreachable(ctx context.Context, target string, err error, untold ...string) (plugins.Result, error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return plugins.Result{}, context.Cause(ctx)
	}
	result := Failed("%s: %v", target, err)
	if ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		result = Failed("%s: no answer in time", target)
	}
	result.Findings = append(result.Findings, Unknown(untold...)...)
	return result, nil
}

// Unknown returns findings that leave the named alerts as they are.
func Unknown(names ...string) []plugins.Finding {
	var findings []plugins.Finding
	for _, name := range names {
		findings = append(findings, plugins.Finding{Name: name, Unknown: true})
	}
	return findings
}

// Latency measures how long a target took to answer.
func Latency(took time.Duration) plugins.Measurement {
	return plugins.Measurement{Name: "latency_seconds", Value: took.Seconds()}
}

// Address checks a setting of the form host:port, whose port may be left out if
// there is a default.
func Address(setting, address, defaultPort string) (string, error) {
	address = strings.TrimSpace(address)
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), defaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	badHost := host == "" || strings.ContainsAny(host, "/@? ") ||
		strings.Contains(host, ":") && net.ParseIP(host) == nil
	if err != nil || number == 0 || badHost {
		return "", plugins.BadSetting(setting, "must be host:port, with no scheme or path and a port from 1 to 65535")
	}
	return net.JoinHostPort(host, port), nil
}

// NotNegative checks a setting that is a limit.
func NotNegative[T int | time.Duration](setting string, value T) error {
	if value < 0 {
		return plugins.BadSetting(setting, "cannot be negative")
	}
	return nil
}
