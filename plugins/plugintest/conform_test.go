package plugintest_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

// sloppy makes the mistakes that the conformance tests are there to catch.
type sloppy struct {
	Undocumented string `json:"undocumented"`
}

func (sloppy) Notify(_ context.Context, n plugins.Notification) (plugins.Receipt, error) {
	switch {
	case !utf8.ValidString(n.Alerts[0].Summary):
		return plugins.Receipt{}, errors.New("chokes on hostile text")
	case n.Grouped:
		n.Alerts[0].Labels["seen"] = "yes"
	case n.Reason == plugins.ReasonReplay:
		return plugins.Receipt{State: make([]byte, 5<<10)}, nil
	}
	return plugins.Receipt{}, nil
}

func (sloppy) Check(_ context.Context, run plugins.Run) (plugins.Result, error) {
	if run.Job {
		return plugins.Result{Findings: []plugins.Finding{{Name: "Wordless"}}}, nil
	}
	return plugins.Result{}, nil
}

// The tests that must fail do so in a child process.
func TestConformanceCatchesMistakes(t *testing.T) {
	if os.Getenv("BE_SLOPPY") != "" {
		info := plugins.Info{Name: "sloppy", Doc: "Cuts corners."}
		plugintest.ConformNotifier(t, plugins.NewNotifierType(info, sloppy{},
			func(s sloppy, _ plugins.Config) (plugins.Notifier, error) { return s, nil }), `{"unknown": 1}`)
		plugintest.ConformCheck(t, plugins.NewCheckType(info, sloppy{},
			func(s sloppy, _ plugins.Config) (plugins.Check, error) { return s, nil }), nil)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), "BE_SLOPPY=1")
	output, err := child.CombinedOutput()
	require.Error(t, err)
	for _, complaint := range []string{
		"undocumented needs a doc tag", `does not describe "unknown"`, "chokes on hostile text",
		"must not modify the notification", "the size of the receipt's state", "must give up when its context has ended",
		"a finding needs a summary", "must not say that all is well",
	} {
		assert.Contains(t, string(output), complaint)
	}
}
