package jobs_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/rules"
)

const patience = time.Minute

// runCommand starts a job by hand on the first of two replicas, and returns the second.
func runCommand(t *testing.T, job rules.Job) (*jobs.Runner, jobs.Run) {
	job.Name, job.After, job.Overlap = "job", "nothing", rules.OverlapSkip
	all := having(job)
	all.Environ = []string{"PATH=" + os.Getenv("PATH"), "FROM=rules", "BOTH=rules"}
	c := runnertest.NewCluster(t, jobs.New)
	other := c.Start(2, all).Runner
	run, err := c.Replicas[0].Runner.RunNow(t.Context(), "job", "admin")
	require.NoError(t, err)
	return other, run
}

func awaitOutput(t *testing.T, r *jobs.Runner) (output jobs.Output) {
	require.Eventually(t, func() bool {
		var err error
		output, err = r.Output(t.Context(), "job", "")
		return err == nil
	}, patience, 10*time.Millisecond)
	return output
}

func TestACommandGetsItsEnvironmentAndNoMore(t *testing.T) {
	t.Setenv("BELFRY_TOKEN", "private")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "here"), []byte(runnertest.Secret), 0o600))
	r, run := runCommand(t, rules.Job{
		Run: `echo "$FROM $BOTH $BELFRY_JOB $BELFRY_WINDOW $BELFRY_ATTEMPT [$BELFRY_TOKEN]"; cat here >&2; exit 3`,
		Dir: dir, Env: map[string]string{"BOTH": "job"},
	})
	output := awaitOutput(t, r)
	assert.Equal(t, "rules job job "+run.Window.Format(time.RFC3339Nano)+" 1 []\n***", output.Text)
	assert.Equal(t, jobs.Failed, output.Outcome)
	assert.Equal(t, "exit status 3", output.Reason)
}

func TestCuttingOutputLeavesNoPartOfASecret(t *testing.T) {
	t.Parallel()
	r, _ := runCommand(t, rules.Job{Run: "echo " + runnertest.Secret + "; head -c 65531 /dev/zero | tr '\\0' x"})
	assert.Equal(t, strings.Repeat("x", 65531), awaitOutput(t, r).Text)
}

func TestCancelFromAnotherReplicaEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	held := filepath.Join(t.TempDir(), "held")
	require.NoError(t, syscall.Mkfifo(held, 0o600))
	r, _ := runCommand(t, rules.Job{Run: `sleep 600 | cat > "$HELD"`, Env: map[string]string{"HELD": held}})
	pipe, err := os.Open(held) // returns once cat has the other end
	require.NoError(t, err)
	defer pipe.Close()
	_, err = r.Cancel(t.Context(), "job", "bo")
	require.NoError(t, err)
	assert.Equal(t, jobs.Cancelled, awaitOutput(t, r).Outcome)
	_, err = pipe.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF, "cat has ended too")
}

func TestACommandTimesOut(t *testing.T) {
	t.Parallel()
	r, _ := runCommand(t, rules.Job{Run: "sleep 600 | cat", Timeout: 100 * time.Millisecond})
	assert.Equal(t, "timed out after 100ms", awaitOutput(t, r).Reason)
}
