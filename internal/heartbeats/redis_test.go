package heartbeats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store/redis"
)

func TestPingsOutlastAStoppedRedis(t *testing.T) {
	t.Parallel()
	server := testkit.Redis(t)
	shared, err := redis.Open(server.URL, "test", redis.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, shared.Close()) })
	r := &rig{t: t, store: shared, alerts: map[alerts.ID]alerts.Alert{}}
	a := r.launch(rules.Heartbeat{Name: "backup", Every: time.Hour, Grace: time.Hour})
	await := func(told ...string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			r.mu.Lock()
			defer r.mu.Unlock()
			assert.Equal(t, told, r.told)
		}, time.Minute, 10*time.Millisecond)
	}

	a.ping(Start)
	server.Stop()
	a.ping(Fail, Success)
	await("firing Failed")
	server.Restart()
	await("firing Failed", "resolved Failed")
	assert.Equal(t, StatusUp, a.detail().Status)
	assert.Len(t, a.detail().History, 3)
}
