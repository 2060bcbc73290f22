package brokers_test

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging/brokers"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
	"github.com/belfry-alerts/belfry/plugins"
)

type with = checktest.With

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// least returns the fewest settings of each type, for a server at address.
func least(address string) map[string]with {
	signedIn := "app:s3cret@" + address
	return map[string]with{
		"kafka":         {"brokers": []string{address}, "group": "g", "sasl": "plain", "username": "app", "password": "s3cret"},
		"mongodb-queue": {"uri": "mongodb://" + signedIn + "/?serverSelectionTimeoutMS=100", "database": "d", "collection": "c", "waiting": with{}},
		"morphium":      {"uri": "mongodb://" + signedIn + "/?serverSelectionTimeoutMS=100", "database": "d"},
		"nats":          {"url": "nats://" + signedIn, "stream": "s"},
		"pulsar":        {"url": "http://" + signedIn, "topic": "t"},
		"rabbitmq":      {"url": "http://" + signedIn, "queue": "q"},
		"redis-streams": {"url": "redis://" + signedIn, "stream": "s"},
	}
}

func types() map[string]plugins.CheckType {
	byName := map[string]plugins.CheckType{}
	for _, checkType := range brokers.Types() {
		byName[checkType.Name] = checkType
	}
	return byName
}

func closedPort(t *testing.T) string { return fmt.Sprint("127.0.0.1:", testkit.FreePort(t)) }

func TestEachTypeTakesTLSAndMarksItsSecrets(t *testing.T) {
	require.ElementsMatch(t, slices.Collect(maps.Keys(least(""))), slices.Collect(maps.Keys(types())))
	for name, checkType := range types() {
		var keys []string
		for _, setting := range checkType.Settings {
			keys = append(keys, setting.Name)
			assert.Equal(t, slices.Contains([]string{"url", "uri", "password", "token"}, setting.Name), setting.Secret, "%s: %s", name, setting.Name)
		}
		assert.Subset(t, keys, append(slices.Collect(maps.Keys(least("")[name])), "tls", "stall", "max_lag", "allowed_lag"), name)
	}
}

func TestABrokerThatIsDownIsAnErrorWithoutSecrets(t *testing.T) {
	for name, settings := range least(closedPort(t)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			err := checktest.Start(t, types()[name], settings).Try()
			require.Error(t, err)
			assert.Regexp(t, "connection refused|no servers available", err.Error())
			assert.NotContains(t, err.Error(), "s3cret")
		})
	}
}

func TestAClosedCheckDoesNotConnect(t *testing.T) {
	check, err := checktest.Build(t, types()["kafka"], least(closedPort(t))["kafka"])
	require.NoError(t, err)
	require.NoError(t, check.(io.Closer).Close())
	_, err = check.Check(t.Context(), plugins.Run{})
	assert.EqualError(t, err, "the check is closed")
}

func TestBadSettingsAreNamedAndSecretsAreNot(t *testing.T) {
	address := closedPort(t)
	mangled := "://app:s3cret%zz@" + address
	for _, bad := range []struct {
		checkType, setting string
		value              any
	}{
		{"kafka", "brokers", []string{"SASL_SSL://app:s3cret@" + address}},
		{"kafka", "sasl", ""},
		{"kafka", "key", "value.id"},
		{"kafka", "delivery", "push"},
		{"kafka", "stall", -time.Second},
		{"kafka", "version", "body.version"},
		{"kafka", "sample", 1 << 20},
		{"mongodb-queue", "uri", "mongodb" + mangled},
		{"mongodb-queue", "uri", "mongodb+srv" + mangled},
		{"mongodb-queue", "waiting", "handled_at is null"},
		{"mongodb-queue", "dead_letters", "dead*"},
		{"morphium", "probe_name", "Belfry-Probe"},
		{"nats", "url", "nats" + mangled},
		{"nats", "key", "header"},
		{"pulsar", "probe", true},
		{"pulsar", "namespace", "default"},
		{"pulsar", "topic", "persistent://public/default/t"},
		{"rabbitmq", "url", "amqp://app:s3cret@" + address},
		{"rabbitmq", "key", "header.id"},
		{"rabbitmq", "tls", with{"insecure_skip_verify": true}},
		{"redis-streams", "url", "redis" + mangled},
	} {
		_, err := checktest.Build(t, types()[bad.checkType], checktest.Merge(least(address)[bad.checkType], with{bad.setting: bad.value}))
		var refusal *plugins.SettingError
		require.ErrorAs(t, err, &refusal, "%+v", bad)
		assert.Equal(t, bad.setting, refusal.Name)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
