package api

import (
	"bytes"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// ping serves /ping/NAME and /ping/SECRET/NAME, each with an optional suffix.
func (a *api) ping(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Ping-Body-Limit", strconv.Itoa(heartbeats.MaxBody))
	if err := a.takePing(w, r); err != nil {
		reply.Error(w, err, a.Redact)
		return
	}
	_, _ = io.WriteString(w, "OK") // the ping counts whether or not its sender is still there
}

func (a *api) takePing(w http.ResponseWriter, r *http.Request) error {
	// A ping changes state whatever its method.
	if err := a.guard.RefuseCrossSite(r, http.MethodPost); err != nil {
		return err
	}
	name, suffix, _ := strings.Cut(strings.TrimSuffix(r.PathValue("path"), "/"), "/")
	if second, rest, _ := strings.Cut(suffix, "/"); a.isSecretOf(second, name) {
		name, suffix = second, rest
	} else if err := a.mayPing(r, name); err != nil {
		return err
	}
	if a.Engine.Rules().Heartbeat(name) == nil {
		return heartbeats.ErrUnknown // without the name, which may be a mistyped secret
	}
	ping, err := heartbeats.ParseSuffix(suffix)
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if err := reply.ReadBody(w, r, &body); err != nil {
		return err
	}
	ping.RunID, ping.Body = r.URL.Query().Get("rid"), body.String()
	return a.Heartbeats.Ping(r.Context(), name, ping)
}

func (a *api) isSecretOf(name, secret string) bool {
	heartbeat := a.Engine.Rules().Heartbeat(name)
	return heartbeat != nil && heartbeat.Secret != "" && subtle.ConstantTimeCompare([]byte(heartbeat.Secret), []byte(secret)) == 1
}

// mayPing decides about a ping that has no secret.
func (a *api) mayPing(r *http.Request, name string) error {
	if a.guard.NeedsToken() {
		_, err := a.guard.Admit(r, rules.CanRaise)
		return err
	}
	if heartbeat := a.Engine.Rules().Heartbeat(name); heartbeat != nil && heartbeat.Secret != "" && !a.guard.OnLoopback() {
		return fmt.Errorf("%w: this heartbeat is pinged at /ping/SECRET/NAME", access.ErrForbidden)
	}
	return nil
}

// callback hands a button press to its notifier, which checks the signature.
func (a *api) callback(w http.ResponseWriter, r *http.Request) {
	if notifier := a.Engine.Rules().Notifier(r.PathValue("name")); notifier != nil {
		if interactive, ok := notifier.Sender.(plugins.Interactive); ok {
			if handler := interactive.Callbacks(a.Buttons()); handler != nil {
				handler.ServeHTTP(w, r)
				return
			}
		}
	}
	if _, err := a.guard.Admit(r, access.AnyToken); err != nil {
		reply.Error(w, err, a.Redact)
		return
	}
	reply.JSON(w, http.StatusNotFound, reply.Problem{Error: "no notifier of that name takes callbacks"})
}
