package access_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/rules"
)

var (
	loopback   = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9393}
	everywhere = &net.TCPAddr{Port: 9393}
)

func withToken(secret string) *rules.Rules {
	return &rules.Rules{ExternalURL: "https://Belfry.example.com/", Tokens: []rules.Token{{Name: "ops", Secret: secret, Can: []rules.Ability{rules.CanRead}}}}
}

func guardOf(t *testing.T, opts access.Options, r *rules.Rules) *access.Guard {
	t.Helper()
	guard := access.New(opts)
	require.NoError(t, guard.SetRules(r))
	return guard
}

// admit takes headers as name and value in turn.
func admit(guard *access.Guard, method, host string, headers ...string) (access.Caller, error) {
	r := httptest.NewRequest(method, "/", nil)
	r.Host = host
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	admitted, err := guard.Admit(r, rules.CanRead)
	if err != nil {
		return access.Caller{}, err
	}
	return access.CallerOf(admitted), nil
}

func TestOffLoopbackNeedsATokenOrNoAuth(t *testing.T) {
	assert.ErrorContains(t, access.New(access.Options{Listener: everywhere, Token: " \n"}).SetRules(&rules.Rules{}), "give --token")
	assert.NoError(t, access.New(access.Options{Listener: everywhere, NoAuth: true}).SetRules(&rules.Rules{}))

	guard := guardOf(t, access.Options{Listener: everywhere}, withToken("secret"))
	require.Error(t, guard.SetRules(&rules.Rules{}), "a reload that removes the last token")
	_, err := admit(guard, http.MethodGet, "belfry")
	assert.ErrorIs(t, err, access.ErrNoToken)
}

func TestWaysToGiveAToken(t *testing.T) {
	guard := guardOf(t, access.Options{Listener: everywhere, Token: "root\n", NoAuth: true}, withToken("secret"))
	for header, want := range map[string]string{
		"Bearer secret":      "ops",
		"bearer  secret":     "ops",
		"Bearer root":        "admin",
		"Basic eDpzZWNyZXQ=": "ops", // x:secret
		"Basic c2VjcmV0Og==": "ops", // secret:
		"Basic c2VjcmV0Ong=": "",    // secret:x
		"Basic Og==":         "",    // :
		"Bearer ":            "",
		"Bearer Secret":      "",
		"secret":             "",
	} {
		caller, err := admit(guard, http.MethodGet, "belfry", "Authorization", header)
		assert.Equal(t, want, caller.Token, header)
		assert.Equal(t, want == "", err != nil, header)
	}
}

func TestWithoutTokensOnlyItsOwnHostsAreServed(t *testing.T) {
	guard := guardOf(t, access.Options{Listener: loopback, ListenHost: "mybox"}, &rules.Rules{ExternalURL: "https://belfry.example.com"})
	for _, host := range []string{"127.0.0.1:9393", "[::1]:9393", "LOCALHOST", "localhost.:80", "mybox:9393", "belfry.example.com"} {
		_, err := admit(guard, http.MethodGet, host)
		assert.NoError(t, err, host)
	}
	for _, host := range []string{"", "other.example.com", "localhost.example.com", "127.0.0.1.example.com", "192.0.2.1:9393"} {
		_, err := admit(guard, http.MethodGet, host)
		assert.ErrorIs(t, err, access.ErrForbidden, host)
	}
}

func TestAnotherSiteMayLinkButChangeNothing(t *testing.T) {
	guard := guardOf(t, access.Options{Listener: loopback}, withToken("secret"))
	for _, c := range []struct {
		method, header, value string
		admitted              bool
	}{
		{http.MethodGet, "Sec-Fetch-Site", "cross-site", true},
		{http.MethodPost, "Sec-Fetch-Site", "same-origin", true},
		{http.MethodPost, "Origin", "https://belfry.example.com", true},
		{http.MethodPost, "Sec-Fetch-Site", "cross-site", false},
		{http.MethodDelete, "Sec-Fetch-Site", "same-site", false},
		{http.MethodPost, "Origin", "https://other.example.com", false},
		{http.MethodPost, "Origin", "null", false},
	} {
		_, err := admit(guard, c.method, "127.0.0.1:9393", c.header, c.value, "Authorization", "Bearer secret")
		assert.Equal(t, c.admitted, err == nil, "%+v: %v", c, err)
	}
}

func TestSignIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica := func(secret string) *access.Guard {
			return guardOf(t, access.Options{Listener: everywhere}, withToken(secret))
		}
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://belfry.example.com/", nil)
		require.ErrorIs(t, replica("secret").SignIn(w, r, "wrong"), access.ErrNoToken)
		require.NoError(t, replica("secret").SignIn(w, r, "secret"))
		cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
		require.NoError(t, err)
		assert.True(t, cookie.HttpOnly && cookie.Secure)
		assert.NotContains(t, cookie.Value, "secret")

		tokenOf := func(guard *access.Guard, value string) string {
			caller, _ := admit(guard, http.MethodGet, "belfry", "Cookie", cookie.Name+"="+value)
			return caller.Token
		}
		assert.Equal(t, "ops", tokenOf(replica("secret"), cookie.Value), "on another replica")
		assert.Empty(t, tokenOf(replica("rotated"), cookie.Value), "after the token has changed")
		assert.Empty(t, tokenOf(replica("secret"), "9"+cookie.Value), "with a later end")
		time.Sleep(31 * 24 * time.Hour)
		assert.Empty(t, tokenOf(replica("secret"), cookie.Value), "after 30 days")
	})
}

func TestWhoAlwaysNamesTheToken(t *testing.T) {
	for _, c := range []struct{ token, name, want string }{
		{"", " ", "anonymous"},
		{"", "dev", "dev"},
		{"ops", "", "ops"},
		{"ops", "ops", "ops"},
		{"ops", " on\r\ncall ", "on call (ops)"},
		{"ops", "dev (ops)", "dev (ops)"},
		{"ops", "dev (admin)", "dev (admin) (ops)"},
		{"ops", strings.Repeat("x", 500) + " (ops)", strings.Repeat("x", 90) + " … [cut] (ops)"},
	} {
		assert.Equal(t, c.want, access.Caller{Token: c.token}.Who(c.name))
	}
}
