package slack

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/slack-go/slack"

	"github.com/belfry-alerts/belfry/plugins"
)

const maxCallback = 1 << 20

// Callbacks takes button presses that Slack signed within the last five minutes.
func (s *notifier) Callbacks(actions plugins.Actions) http.Handler {
	if s.settings.SigningSecret == "" {
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxCallback))
		if err != nil {
			http.Error(w, "the body is over 1 MB, or broke off", http.StatusRequestEntityTooLarge)
			return
		}
		if !s.signed(r.Header, body) {
			http.Error(w, "the signature is missing, wrong or too old", http.StatusUnauthorized)
			return
		}
		var callback slack.InteractionCallback
		form, err := url.ParseQuery(string(body))
		if err != nil || json.Unmarshal([]byte(form.Get("payload")), &callback) != nil {
			http.Error(w, "the body is not an interaction payload", http.StatusBadRequest)
			return
		}
		// Slack waits three seconds for the answer, so that goes out first where it can.
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusOK)
		_ = http.NewResponseController(w).Flush()
		s.press(r.Context(), actions, &callback)
	})
}

func (s *notifier) signed(header http.Header, body []byte) bool {
	verifier, err := slack.NewSecretsVerifier(header, s.settings.SigningSecret)
	if err == nil {
		_, err = verifier.Write(body)
	}
	return err == nil && verifier.Ensure() == nil
}
