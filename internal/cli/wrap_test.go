package cli_test

import (
	"bufio"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
)

const (
	pingSecret     = "the-secret-of-the-heartbeat"
	heartbeatRules = "heartbeats: [{name: backup, every: 1h, secret: " + pingSecret + "}]"
)

func TestWrapReports(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: heartbeatRules, Token: token})
	history := func() []heartbeats.Entry { return decoded[heartbeats.Detail](t, r, "heartbeats", "backup").History }

	env := []string{"BELFRY_URL=" + r.URL, "BELFRY_TOKEN=" + token, "OWN=kept"}
	result := belfrytest.Run(t, env, "wrap", "backup", "--", "sh", "-c", `echo "$OWN [$BELFRY_TOKEN]"; echo oops >&2; exit 3`)
	assert.Equal(t, belfrytest.Result{Stdout: "kept []\n", Stderr: "oops\n", Code: 3}, result)
	pings := history()
	require.Len(t, pings, 2)
	assert.Equal(t, heartbeats.Start, pings[1].Signal)
	assert.Equal(t, pings[1].RunID, pings[0].RunID)
	assert.Contains(t, pings[0].Body, "oops")
	containsAll(t, succeeds(t, r.Run("heartbeats", "backup")), "failed", "exit code 3")

	assert.Equal(t, 127, belfrytest.Run(t, env, "wrap", "backup", "--", "./no-such-program").Code)
	assert.Contains(t, history()[0].Body, "no-such-program")

	env = []string{"BELFRY_URL=" + r.URL, "BELFRY_SECRET=" + pingSecret}
	assert.Equal(t, belfrytest.Result{Stdout: "[]\n"}, belfrytest.Run(t, env, "wrap", "backup", "--", "sh", "-c", `echo "[$BELFRY_SECRET]"`))
	assert.Contains(t, succeeds(t, r.Run("heartbeats")), " up ")
	assert.Contains(t, belfrytest.Run(t, env, "wrap", "backup", "--secret", "wrong", "--", "true").Stderr, "has this secret")
}

func TestWrapRunsWhateverBecomesOfBelfry(t *testing.T) {
	t.Parallel()
	hanging := belfrytest.NewReceiver(t)
	hanging.Hang()
	for _, env := range [][]string{
		{"BELFRY_URL=" + closedURL(t), "BELFRY_TIMEOUT=200ms"},
		{"BELFRY_URL=" + hanging.URL, "BELFRY_TIMEOUT=200ms"},
		{"BELFRY_URL=ftp://127.0.0.1", "BELFRY_TIMEOUT=soon"},
	} {
		result := belfrytest.Run(t, env, "wrap", "backup", "--secret", pingSecret, "--", "sh", "-c", "echo ran; exit 7")
		assert.Equal(t, 7, result.Code)
		assert.Equal(t, "ran\n", result.Stdout)
		assert.Contains(t, result.Stderr, "the result was not reported")
		assert.NotContains(t, result.Stderr, pingSecret)
	}
}

func TestWrapPassesInputAndSignalsOn(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: heartbeatRules})
	const script = `trap 'echo usr1' USR1; trap 'echo term' TERM; trap 'exit 9' QUIT; read -r line; echo $line; while :; do sleep 0.05 & wait; done`
	cmd := exec.CommandContext(t.Context(), belfrytest.Binary(t), "wrap", "backup", "--url", r.URL, "--", "sh", "-c", script)
	cmd.Stdin = strings.NewReader("input\n")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	for _, step := range []struct {
		printed string
		then    syscall.Signal
	}{{"input", syscall.SIGUSR1}, {"usr1", syscall.SIGTERM}, {"term", syscall.SIGTERM}, {"term", syscall.SIGQUIT}} {
		require.True(t, lines.Scan())
		require.Equal(t, step.printed, lines.Text())
		require.NoError(t, cmd.Process.Signal(step.then))
	}
	require.EqualError(t, cmd.Wait(), "exit status 9")
	assert.Contains(t, succeeds(t, r.Run("heartbeats", "backup")), "exit code 9")

	out, err := exec.CommandContext(t.Context(), "sh", "-c", `"$0" wrap backup --url "$1" -- yes | head -1`, belfrytest.Binary(t), r.URL).Output()
	require.NoError(t, err)
	assert.Equal(t, "y\n", string(out))
	assert.Contains(t, succeeds(t, r.Run("heartbeats", "backup")), "exit code 141")
}
