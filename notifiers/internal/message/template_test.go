package message_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

var htmlLayout = message.Layout{Format: message.HTML, Limit: 1000, LinkRoom: 300}

func TestTemplatesKeepMarkupAndEscapeValuesOnce(t *testing.T) {
	n := diskFull(plugins.ReasonNew)
	n.Alerts[0].Annotations["evil"] = "javascript:alert(1)"
	n.Alerts[0].Description = "a\x00<b>"
	for template, want := range map[string]string{
		`<b>{{ .Labels.team }}</b>`:                                                                          "<b>r&amp;d</b>",
		`{{ if eq .Labels.team "r&d" }}{{ upper .Labels.team }}{{ end }}`:                                    "R&amp;D",
		`{{ define "t" }}{{ . }}{{ end }}{{ $t := .Labels.team }}{{ with $t }}{{ template "t" . }}{{ end }}`: "r&amp;d",
		`{{ .Labels }}`:                                            "instance=db-1, team=r&amp;d",
		`{{ .Description }}`:                                       "a\uFFFD&lt;b&gt;",
		`{{ json .Labels.instance }}`:                              "&#34;db-1&#34;",
		`{{ .Labels.none | default "nobody" }}`:                    "nobody",
		`{{ .Summary | truncate 5 | lower }}`:                      "db-1…",
		`{{ .StartsAt }}, {{ date "15h" .StartsAt }}{{ .EndsAt }}`: "Fri 31 Dec 23:30 CET, 23h",
		`{{ link .Annotations.runbook .Labels.team }}`:             `<a href="https://wiki.example.com/test">r&amp;d</a>`,
		`{{ link .Annotations.evil "x" }}`:                         "x",
		`<a HREF="{{ .Annotations.evil }}">x</a>`:                  `<a HREF="">x</a>`,
		"\uFEFFa\r\nb\r\n":                                         "a\nb",
	} {
		assert.Equal(t, want, compose(t, htmlLayout, template, n).Body, template)
	}
}

func TestTemplatesAreCheckedAtLoad(t *testing.T) {
	for template, want := range map[string]string{
		"a\n{{ .Summary ":   "template: line 2: unclosed action",
		"{{ shout .Name }}": `function "shout" not defined`,
		`{{ if eq .Status "resolved" }}{{ .Ended }}{{ end }}`: "can't evaluate field Ended",
		"{{ range 1000000000000 }}{{ end }}":                  "over a million steps",
	} {
		config := plugintest.Config(t, "{}")
		config.Template = template
		_, err := message.NewComposer(config, htmlLayout)
		var refusal *plugins.SettingError
		require.ErrorAs(t, err, &refusal, template)
		assert.ErrorContains(t, refusal, want)
	}
}

func TestTemplateThatGivesNothingFallsBack(t *testing.T) {
	m := compose(t, htmlLayout, " {{ .Annotations.absent }}\n", diskFull(plugins.ReasonNew))
	assert.False(t, m.Templated)
	assert.Contains(t, m.Body, "Firing since")
}

func TestEndlessOutputIsCut(t *testing.T) {
	body := compose(t, htmlLayout, "{{ range 1000000000000 }}{{ $.Labels.team }}{{ end }}", diskFull(plugins.ReasonNew)).Body
	assert.LessOrEqual(t, len(body), htmlLayout.Limit)
	assert.True(t, strings.HasSuffix(body, "the rest was left out"), body)
}

func FuzzValuesNeverBecomeMarkup(f *testing.F) {
	f.Add(plugintest.HostileText)
	f.Add("\x00<\x00")
	f.Add(strings.Repeat("<", 5000))
	f.Fuzz(func(t *testing.T, text string) {
		n := plugintest.Bare()
		n.Alerts[0].Summary = text
		body := compose(t, htmlLayout, "x{{ .Summary }}{{ .Summary | upper }}", n).Body
		assert.NotContains(t, body, "<")
		assert.LessOrEqual(t, len(body), htmlLayout.Limit)
	})
}
