package belfrytest_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

func TestAReplicaReachesAReceiver(t *testing.T) {
	hook := belfrytest.NewReceiver(t)
	replica := belfrytest.Start(t, belfrytest.Options{Rules: "notifiers: [" + hook.Notifier("hook") + "]", Token: "a-token-for-the-test"})

	hook.Fail(http.StatusServiceUnavailable, 0)
	receipt := replica.Post(belfrytest.Alert{Name: "DiskFull"})
	refused := hook.AwaitAttempts(1)[0]
	assert.Empty(t, hook.Messages())

	replica.Restart()
	hook.Mend()
	message := hook.Await(1, "DiskFull")[0]
	assert.Equal(t, refused.Key, message.Key)
	assert.Equal(t, receipt.ID, message.Alerts[0].Fingerprint)
	assert.Equal(t, 1.0, replica.Metric("belfry_rules_valid"))
}
