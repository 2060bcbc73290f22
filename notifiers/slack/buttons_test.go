package slack_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/notifiers/slack"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

// recorder reports each action, and fails those on the subject "gone".
type recorder chan string

func (r recorder) Acknowledge(_ context.Context, subject, by string) error {
	if subject == "gone" {
		return errors.New("it no longer fires")
	}
	r <- "acknowledge " + subject + " by " + by
	return nil
}

func (r recorder) Silence(_ context.Context, subject, by string, length time.Duration) error {
	r <- fmt.Sprint("silence ", subject, " by ", by, " for ", length)
	return nil
}

func buttonsOn(t *testing.T, with vendortest.With, reason plugins.Reason) (plugins.Interactive, []button) {
	notifier, server := bot(with).Start(t, "")
	n := plugintest.Notification(reason)
	n.Subject = "a1"
	vendortest.Send(t, notifier, n)
	return notifier.(plugins.Interactive), elements[button](parse(server.Last()), "actions")
}

func interaction(pressed button, responseURL string) string {
	return fmt.Sprintf(`{"type":"block_actions","user":{"id":"U1","username":"oncall"},"response_url":%q,
		"container":{"message_ts":%q},"actions":[{"type":"button","block_id":"b","action_id":%q,"value":%q}]}`,
		responseURL, firstTS, pressed.ActionID, pressed.Value)
}

// signed returns the body of a callback, and its headers as name and value in turn.
func signed(payload, secret string, at time.Time) (body string, headers []string) {
	body = url.Values{"payload": {payload}}.Encode()
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "v0:%d:%s", at.Unix(), body)
	return body, []string{"X-Slack-Request-Timestamp", strconv.FormatInt(at.Unix(), 10), "X-Slack-Signature", "v0=" + hex.EncodeToString(mac.Sum(nil))}
}

func callback(handler http.Handler, payload, secret string, at time.Time) int {
	body, headers := signed(payload, secret, at)
	request := httptest.NewRequest(http.MethodPost, "/callbacks/ops", strings.NewReader(body))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response.Code
}

var signing = vendortest.With{"signing_secret": "signing", "silence_for": 2 * time.Hour}

func TestButtonsShowOnlyWhereTheyWork(t *testing.T) {
	notifier, buttons := buttonsOn(t, nil, plugins.ReasonNew)
	assert.Empty(t, buttons)
	assert.Nil(t, notifier.Callbacks(recorder(nil)))
	assert.NoError(t, notifier.Listen(t.Context(), recorder(nil)))

	for reason, want := range map[plugins.Reason]int{plugins.ReasonNew: 2, plugins.ReasonAcknowledged: 1, plugins.ReasonResolved: 0} {
		_, buttons := buttonsOn(t, signing, reason)
		assert.Len(t, buttons, want, reason)
	}
}

func TestSignedCallbacks(t *testing.T) {
	notifier, buttons := buttonsOn(t, signing, plugins.ReasonNew)
	actions, responses := make(recorder, 8), vendortest.Serve(t, vendortest.Accept)
	handler := notifier.Callbacks(actions)
	acknowledge := interaction(buttons[0], responses.URL)

	assert.Equal(t, 401, callback(handler, acknowledge, "forged", time.Now()))
	assert.Equal(t, 401, callback(handler, acknowledge, "signing", time.Now().Add(-6*time.Minute)))
	assert.Equal(t, 400, callback(handler, "{", "signing", time.Now()))
	assert.Equal(t, 413, callback(handler, strings.Repeat("x", 2<<20), "signing", time.Now()))
	require.Empty(t, actions)

	require.Equal(t, 200, callback(handler, acknowledge, "signing", time.Now()))
	assert.Equal(t, "acknowledge a1 by oncall", <-actions)

	require.Equal(t, 200, callback(handler, interaction(buttons[1], responses.URL), "signing", time.Now()))
	assert.Equal(t, "silence a1 by oncall for 2h0m0s", <-actions)
	assert.Subset(t, vendortest.Decode[map[string]any](t, responses.Last()),
		map[string]any{"text": "🔕 Silenced for 2h by oncall", "response_type": "in_channel", "thread_ts": firstTS, "replace_original": false})

	callback(handler, interaction(button{buttons[0].ActionID, "gone"}, responses.URL), "signing", time.Now())
	assert.Subset(t, vendortest.Decode[map[string]any](t, responses.Last()),
		map[string]any{"text": "That did not work: it no longer fires", "response_type": "ephemeral"})
}

// socketService sends one press on each connection, and drops it once the press is acknowledged.
func socketService(t *testing.T, presses <-chan string, acknowledged chan<- string) *vendortest.Server {
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	sockets := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := upgrader.Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		_ = conn.WriteMessage(websocket.TextMessage, []byte(`{"type":"hello"}`))
		if press, ok := <-presses; ok {
			_ = conn.WriteMessage(websocket.TextMessage, []byte(`{"type":"interactive","envelope_id":"e1","payload":`+press+`}`))
		}
		var answer map[string]any
		if conn.ReadJSON(&answer) == nil {
			acknowledged <- fmt.Sprint(answer["envelope_id"])
		}
	}))
	t.Cleanup(sockets.Close)
	return vendortest.Serve(t, func(r vendortest.Request) vendortest.Reply {
		if r.URL.Path != "/apps.connections.open" || r.Header.Get("Authorization") != "Bearer xapp-good" {
			return refusal("invalid_auth")
		}
		return vendortest.Reply{Body: `{"ok":true,"url":"ws` + strings.TrimPrefix(sockets.URL, "http") + `"}`}
	})
}

func TestSocketMode(t *testing.T) {
	_, buttons := buttonsOn(t, vendortest.With{"app_token": "xapp-good"}, plugins.ReasonNew)
	presses, acknowledged, actions := make(chan string, 2), make(chan string, 2), make(recorder, 2)
	for _, pressed := range buttons {
		presses <- interaction(pressed, vendortest.Serve(t, vendortest.Accept).URL)
	}
	close(presses)
	service := socketService(t, presses, acknowledged)
	listener := func(token string) plugins.Interactive {
		return plugintest.NewNotifier(t, slack.Type(), bot(vendortest.With{"app_token": token}).With(service.URL)).(plugins.Interactive)
	}
	assert.EqualError(t, listener("xapp-bad").Listen(t.Context(), actions), "opening Socket Mode: answered invalid_auth")

	ctx, cancel := context.WithCancel(t.Context())
	good, ended := listener("xapp-good"), make(chan error)
	go func() { ended <- good.Listen(ctx, actions) }()
	assert.ElementsMatch(t, []string{"acknowledge a1 by oncall", "silence a1 by oncall for 1h0m0s"}, []string{<-actions, <-actions})
	assert.Equal(t, []string{"e1", "e1"}, []string{<-acknowledged, <-acknowledged})
	cancel()
	assert.NoError(t, <-ended)
}
