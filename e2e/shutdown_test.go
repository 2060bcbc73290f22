package e2e

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSIGTERMLetsARunAndASendFinish(t *testing.T) {
	onBothStores(t, func(r *rig) {
		a := r.startBusy("--drain", "2m")
		a.Signal(syscall.SIGTERM)
		r.await("the replica not to be ready", func() bool {
			return a.Request(http.MethodGet, "/-/ready", nil).Status == http.StatusServiceUnavailable
		})

		r.write("gate", "")
		r.await("the port to close", func() bool {
			_, err := a.Try(http.MethodGet, "/-/ready", nil)
			return err != nil
		})
		require.True(r, a.Running(), "the send is still under way")
		r.hook.Mend()
		require.NoError(r, a.Wait())

		a.Restart()
		assert.Equal(r, []string{"succeeded"}, r.awaitOutcomes(a, "long", 1))
		r.settle(a)
		r.heard("HostDown", firing)
		assert.Len(r, r.hook.Attempts("HostDown"), 1)
	})
}

func TestWhatOutlastsTheDrainIsLeftToTheNextReplica(t *testing.T) {
	onBothStores(t, func(r *rig) {
		a := r.startBusy("--drain", "1s")
		a.Stop()

		a.Restart()
		r.hook.Mend()
		assert.Equal(r, []string{"failed"}, r.awaitOutcomes(a, "long", 1))
		r.hook.Await(1, "JobFailed")
		r.hook.Await(1, "HostDown")
		r.settle(a)
		r.heard("HostDown", firing)
	})
}

func TestAHangingRedisDoesNotHoldUpAShutdown(t *testing.T) {
	r := withRedis(t)
	a := r.startWith(options{Rules: tickJob, Args: []string{"--drain", "2m"}})
	r.awaitWindows(1)
	r.redis.Freeze()
	r.post(a, alert{Name: "HostDown"}, "notified")
	a.Stop()
	r.heard("HostDown", firing)
}
