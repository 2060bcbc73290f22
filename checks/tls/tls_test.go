package tls

import (
	"crypto/tls"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

const day = 24 * time.Hour

// serve returns the settings for a server whose certificates last as long as given.
func serve(t *testing.T, root, intermediate, leaf time.Duration) with {
	authority := checktest.Issue(t, "root", root, nil)
	chain := checktest.Issue(t, "leaf", leaf, checktest.Issue(t, "intermediate", intermediate, authority))
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*chain}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return with{"address": server.Listener.Addr().String(), "tls": with{"ca_file": checktest.Save(t, authority)}}
}

func TestAChainThatLasts(t *testing.T) {
	settings := serve(t, 900*day, 300*day, 30*day)
	plugintest.ConformCheck(t, Type(), settings)
	result := checktest.Look(t, Type(), settings)
	assert.Empty(t, result.Findings)
	assert.InDelta(t, (30 * day).Seconds(), result.Measurements[1].Value, 600)
	settings["min_days"] = 31
	assert.Contains(t, checktest.Summary(t, checktest.Look(t, Type(), settings)), `"CN=leaf" expires in 30.0 days`)
}

func TestEveryLinkOfTheChainCounts(t *testing.T) {
	for name, settings := range map[string]with{"intermediate": serve(t, 900*day, 5*day, 90*day), "root": serve(t, 5*day, 300*day, 90*day)} {
		result := checktest.Look(t, Type(), settings)
		require.Contains(t, checktest.Summary(t, result), name+`" expires in 5.0 days`)
		assert.Equal(t, "CertificateExpiring", result.Findings[0].Name)
	}
}

func TestExpiryDoesNotResolveTheWarningOfIt(t *testing.T) {
	settings := serve(t, 900*day, 300*day, -day)
	result := checktest.Look(t, Type(), settings)
	assert.Contains(t, checktest.Summary(t, result), "certificate has expired")
	assert.Contains(t, result.Findings, plugins.Finding{Name: "CertificateExpiring", Unknown: true})
	settings["tls"] = with{"insecure_skip_verify": true}
	assert.Contains(t, checktest.Summary(t, checktest.Look(t, Type(), settings)), `"CN=leaf" has expired`)
}

func TestTheWrongName(t *testing.T) {
	settings := serve(t, 900*day, 300*day, 90*day)
	settings["tls"].(with)["server_name"] = "shop.test"
	assert.Contains(t, checktest.Summary(t, checktest.Look(t, Type(), settings)), "shop.test")
}

func TestBadSettings(t *testing.T) {
	checktest.Refuses(t, Type(), "address", with{"address": "https://shop.test"})
	checktest.Refuses(t, Type(), "min_days", with{"address": "shop.test", "min_days": -1})
}
