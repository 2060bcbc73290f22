package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	mongooptions "go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

func TestAHeartbeatIsPingedWithItsSecretOnAnyReplica(t *testing.T) {
	r := withRedis(t)
	opts := options{Rules: "heartbeats: [{name: backup, every: 8s, grace: 1s, secret: the-secret-of-backup}]", Token: "the-admin-token"}
	a, b := r.startWith(opts), r.startWith(opts)
	ping := func(to *replica, path string) int {
		return to.Request(http.MethodPost, "/ping/"+path, "no space left", "Authorization", "").Status
	}
	assert.Equal(t, http.StatusUnauthorized, ping(a, "backup"))
	assert.Equal(t, http.StatusUnauthorized, ping(a, "a-mistyped-secret/backup"))

	require.Equal(t, http.StatusOK, ping(a, "the-secret-of-backup/backup/3"))
	assert.Contains(t, r.hook.Await(1, "HeartbeatFailed")[0].CommonAnnotations["description"], "no space left")
	require.Equal(t, http.StatusOK, ping(b, "the-secret-of-backup/backup"))
	r.awaitLastWord("HeartbeatFailed", resolved)

	b.Kill()
	r.awaitLastWord("HeartbeatMissed", firing)
	require.Equal(t, http.StatusOK, ping(a, "the-secret-of-backup/backup"))
	r.awaitLastWord("HeartbeatMissed", resolved)
}

func httpCheck(target *belfrytest.Receiver) string {
	return fmt.Sprintf("checks: [{name: api, every: 1s, failures: 2, type: http, with: {url: %q}}]\n", target.URL)
}

func TestACheckIsToldOnceHoweverManyReplicasRunIt(t *testing.T) {
	r := withRedis(t)
	target := belfrytest.NewReceiver(t)
	a, b, c := r.startThree(httpCheck(target))
	target.Await(2)

	target.Fail(http.StatusInternalServerError, 0)
	assert.Equal(t, "api", r.hook.Await(1, "CheckFailed")[0].CommonLabels["check"])
	for _, one := range []*replica{a, b, c} {
		one.Restart()
		target.AwaitAttempts(len(target.Attempts()) + 1)
	}
	target.Mend()
	r.awaitLastWord("CheckFailed", resolved)
	r.settle(a, b, c)
	r.heard("CheckFailed", firing, resolved)
}

func TestACheckThatRecoversWhileBelfryIsDeadIsResolved(t *testing.T) {
	onBothStores(t, func(r *rig) {
		target := belfrytest.NewReceiver(r)
		target.Down()
		a := r.start(httpCheck(target))
		r.awaitWhy(a, r.hook.Await(1, "CheckFailed")[0].Alerts[0].Fingerprint, "told hook (new)")
		r.settle(a)
		a.Kill()

		target.Mend()
		a.Restart()
		r.awaitLastWord("CheckFailed", resolved)
		r.settle(a)
		r.heard("CheckFailed", firing, resolved)
	})
}

func TestAJobLostToKill9IsAnAlertAndTheNextWindowRuns(t *testing.T) {
	r := withRedis(t)
	rules := `jobs: [{name: long, every: 2s, run: 'echo $$ >> "$SHARED/pids"; until [ -e "$SHARED/gate" ]; do sleep 0.1; done'}]`
	a := r.start(rules)
	r.await("a run", func() bool { return len(r.lines("pids")) > 0 })
	pid, err := strconv.Atoi(r.lines("pids")[0])
	require.NoError(t, err)
	b := r.start(rules)
	a.Kill()
	r.awaitGone(pid)

	assert.Equal(t, "long", r.hook.Await(1, "JobLost")[0].CommonLabels["job"])
	r.write("gate", "")
	r.awaitLastWord("JobLost", resolved)
	assert.Subset(t, r.awaitOutcomes(b, "long", 2), []string{"lost", "succeeded"})
}

func TestAnHTTPJobFailsAndRecovers(t *testing.T) {
	r := alone(t)
	target := belfrytest.NewReceiver(t)
	target.Fail(http.StatusBadGateway, 0)
	r.start(fmt.Sprintf("jobs: [{name: report, every: 1s, type: http, with: {url: %q, method: POST}}]", target.URL))
	assert.Contains(t, string(r.hook.Await(1, "JobFailed")[0].Body), "502")
	target.Mend()
	r.awaitLastWord("JobFailed", resolved)
	r.heard("JobFailed", firing, resolved)
}

func TestAStalledStreamConsumerIsFoundByAChildProcess(t *testing.T) {
	r := withRedis(t)
	broker := testkit.Redis(t)
	broker.Do("XGROUP", "CREATE", "orders", "billing", "$", "MKSTREAM")
	broker.Do("XADD", "orders", "*", "order", "1")
	a := r.start(fmt.Sprintf(`checks:
  - {name: orders, every: 1s, failures: 1, successes: 1, type: redis-streams, with: {url: %q, stream: orders, group: billing, stall: 2s}}`, broker.URL))
	assert.Equal(t, "orders", r.hook.Await(1, "NoConsumers")[0].CommonLabels["check"])
	child := r.pluginPid(a, "redis-streams")
	assert.NotEqual(t, a.Pid(), child)

	broker.Do("XREADGROUP", "GROUP", "billing", "worker", "NOACK", "STREAMS", "orders", ">")
	r.awaitLastWord("NoConsumers", resolved)
	a.Kill()
	r.awaitGone(child)
}

func TestAMongoDBOutboxIsToldOnceAndInOrder(t *testing.T) {
	r := withRedis(t)
	uri := testkit.Mongo(t)
	client, err := mongo.Connect(mongooptions.Client().ApplyURI(uri))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Disconnect(context.Background())) })
	insert := func(builder, status string) {
		_, err := client.Database("app").Collection("alerts").InsertOne(t.Context(),
			bson.M{"name": "LowCredit", "labels": bson.M{"builder": builder}, "status": status})
		require.NoError(t, err)
	}
	insert("acme", firing) // before any replica runs

	opts := options{
		Rules: lowCreditRule + `sources: [{name: outbox, type: mongodb, with: {uri: "${env:MONGO_URI}", database: app, collection: alerts}}]`,
		Env:   []string{"MONGO_URI=" + uri},
	}
	a, b := r.startWith(opts), r.startWith(opts)
	r.hook.Await(1, "LowCredit")
	insert("acme", firing)
	a.Stop()
	insert("acme", resolved)
	r.awaitLastWord("LowCredit", resolved)
	r.settle(b)
	r.heard("LowCredit", firing, resolved)
}
