package mongodb

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

// await runs the check until what it finds has exactly these names.
func await(t *testing.T, settings with, names ...string) (result plugins.Result) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		result = checktest.Look(t, Type(), settings)
		var found []string
		for _, finding := range result.Findings {
			if !finding.Unknown {
				found = append(found, finding.Name)
			}
		}
		if slices.Equal(found, names) {
			return result
		}
		require.True(t, time.Now().Before(deadline), "waiting for %v, found %v", names, result)
	}
}

func admin(t *testing.T, uri string) func(command ...bson.E) {
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetTimeout(time.Minute))
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return func(command ...bson.E) {
		t.Helper()
		require.NoError(t, client.Database("admin").RunCommand(t.Context(), bson.D(command)).Err())
	}
}

func do(key string, value any) bson.E { return bson.E{Key: key, Value: value} }

func mongod(t *testing.T, args ...string) (*testkit.Process, string) {
	port := strconv.Itoa(testkit.FreePort(t))
	args = append(args, "--bind_ip", "127.0.0.1", "--port", port, "--dbpath", t.TempDir(), "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25")
	return testkit.Start(t, exec.Command(testkit.Need(t, "mongod"), args...)), "127.0.0.1:" + port
}

func direct(address string) string { return "mongodb://" + address + "/?directConnection=true" }

func TestAReplicaSetThroughItsTroubles(t *testing.T) {
	t.Parallel()
	_, first := mongod(t, "--replSet", "rs0", "--oplogSize", "64")
	secondary, second := mongod(t, "--replSet", "rs0", "--oplogSize", "64")
	await(t, with{"uri": direct(first)}, noPrimary)
	await(t, with{"uri": direct(second)}, noPrimary)
	onFirst, onSecond := admin(t, direct(first)), admin(t, direct(second))
	onFirst(do("replSetInitiate", bson.M{
		"_id": "rs0", "settings": bson.M{"heartbeatIntervalMillis": 200},
		"members": bson.A{bson.M{"_id": 0, "host": first}, bson.M{"_id": 1, "host": second, "priority": 0, "votes": 0}},
	}))
	await(t, with{"uri": direct(first)})
	settings := with{"uri": "mongodb://" + first + "," + second + "/?replicaSet=rs0"}
	assert.Equal(t, map[string]string{"member": second}, await(t, settings).Measurements[1].Labels)
	plugintest.ConformCheck(t, Type(), settings)

	onSecond(do("fsync", 1), do("lock", true))
	time.Sleep(2 * time.Second) // lag is counted in whole seconds
	onFirst(do("appendOplogNote", 1), do("data", bson.M{"note": 1}), do("writeConcern", bson.M{"w": 1}))
	settings["max_lag"] = time.Second
	assert.Contains(t, checktest.Summary(t, await(t, settings, lagging)), second+" is ")

	secondary.Kill()
	assert.Contains(t, await(t, settings, replicaDown).Findings, plugins.Finding{Name: lagging, Unknown: true})
	onFirst(do("replSetStepDown", 600), do("force", true))
	await(t, settings, noPrimary)
}

func TestPasswordsAndPermissions(t *testing.T) {
	t.Parallel()
	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte("sharedkey"), 0o600))
	_, address := mongod(t, "--replSet", "rs0", "--oplogSize", "64", "--keyFile", key)
	run := admin(t, direct(address))
	run(do("replSetInitiate", bson.M{"_id": "rs0", "members": bson.A{bson.M{"_id": 0, "host": address}}}))
	await(t, with{"uri": "mongodb://" + address + "/?replicaSet=rs0", "max_lag": 0})
	require.Eventually(t, func() bool { return takesWrites(t, direct(address)) }, time.Minute, 50*time.Millisecond)
	run(do("createUser", "root"), do("pwd", "hunter2"), do("roles", bson.A{"root"}))
	admin(t, direct("root:hunter2@"+address))(do("createUser", "watcher"), do("pwd", "hunter2"), do("roles", bson.A{"clusterMonitor"}))

	assert.Empty(t, checktest.Look(t, Type(), with{"uri": direct("watcher:hunter2@" + address)}).Findings)
	refused := checktest.Look(t, Type(), with{"uri": direct("watcher:hunter22@" + address)})
	assert.Contains(t, checktest.Summary(t, refused), "Authentication failed")
	assert.NotContains(t, fmt.Sprint(refused), "hunter2")
	_, err := plugintest.NewCheck(t, Type(), with{"uri": direct(address)}).Check(t.Context(), plugins.Run{})
	assert.ErrorContains(t, err, "needs the clusterMonitor role")
}

func takesWrites(t *testing.T, uri string) bool {
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	require.NoError(t, err)
	defer func() { _ = client.Disconnect(t.Context()) }()
	var hello struct {
		Writable bool `bson:"isWritablePrimary"`
	}
	return ask(t.Context(), client, "hello", &hello) == nil && hello.Writable
}

func TestNobodyListens(t *testing.T) {
	t.Parallel()
	address := "127.0.0.1:" + strconv.Itoa(testkit.FreePort(t))
	result := checktest.Within(t, 3*time.Second, Type(), with{"uri": "mongodb://me:hunter2@" + address})
	assert.True(t, strings.HasPrefix(checktest.Summary(t, result), "mongodb at "+address+": "))
	assert.Contains(t, result.Findings[0].Description, "connection refused")
	assert.Contains(t, result.Findings, plugins.Finding{Name: noPrimary, Unknown: true})
}

func TestADelayedMemberIsNotLagging(t *testing.T) {
	now := time.Now()
	var result plugins.Result
	(&check{maxLag: time.Minute}).judge([]member{
		{State: "PRIMARY", Applied: now}, {State: "ARBITER"}, {State: "SECONDARY", Applied: now.Add(-time.Hour), delay: time.Hour},
	}, &result)
	assert.Empty(t, result.Findings)
}

func TestSettings(t *testing.T) {
	checktest.Refuses(t, Type(), "uri", with{"uri": "mongodb://me:hunter2@@db"})
	checktest.Refuses(t, Type(), "uri", with{"uri": "db:27017"})
	checktest.Refuses(t, Type(), "max_lag", with{"uri": "mongodb://db", "max_lag": -1})
	plugintest.NewCheck(t, Type(), with{"uri": "mongodb+srv://me:hunter2@cluster.belfry.invalid/?srvMaxHosts=2"}) // with no look-up
}
