package redact_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/internal/redact"
)

func TestSecretsLeaveNoTraceInALog(t *testing.T) {
	var r redact.Redactor
	r.Add("p@ss \"w/rd", "3")
	r.Add("token", "token-and-more")
	var out strings.Builder
	log := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: r.Attr}))
	log.Info("try 3 with token-and-more", "error", errors.New(`dial "p@ss \"w/rd"`), "url", "/?key=p%40ss+%22w%2Frd")
	assert.Contains(t, out.String(), `msg="try 3 with [secret]" error="dial \"[secret]\"" url="/?key=[secret]"`)
}
