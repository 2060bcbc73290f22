package rules_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/rules"
)

func TestSubstitutedValuesStayText(t *testing.T) {
	const tricky = "a: [b, ${env:OTHER}] # \"c\"\n- d"
	dir := folder(t, "team/key", "\ufeffline one\nline two\r\n", "team/r.yaml", `
jobs:
  - name: a
    every: 1m
    run: x
    env:
      A: ${env:TRICKY}
      B: <${file:key}|${env:EMPTY}|$5 ${other} $${env:EMPTY}>
`)
	r, err := rules.Load(dir, options("TRICKY="+tricky, "OTHER=no", "EMPTY="))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"A": tricky, "B": "<line one\nline two||$5 ${other} $>"}, r.Job("a").Env)
	assert.Equal(t, []string{tricky, "line one\nline two"}, r.Secrets)
}

func TestCommandsInheritNoSecrets(t *testing.T) {
	r := parse(t, `
x-unused: "${env:SPARE}"
checks: [{name: a, type: http, with: {url: "https://example.com"}}]
tokens: [{name: a, secret: "${env:LATER}", can: read}]
`, "PATH=/bin", "BELFRY_REDIS=redis://:pw@db", "LATER=x", "SPARE=y")
	assert.Equal(t, []string{"PATH=/bin"}, r.Environ)
	assert.Equal(t, r.Environ, r.Check("a").Check.(*made).config.Environ)
	assert.Equal(t, []string{"LATER", "SPARE"}, r.SecretVars)
	assert.NotNil(t, parse(t, "").Environ, "nil would make a command inherit everything")
}

func TestReadingPathIsAWarning(t *testing.T) {
	r := parse(t, `jobs: [{name: a, every: 1m, run: x, env: {PATH: "${env:PATH}:/opt"}}]`, "PATH=/bin")
	assert.EqualError(t, rules.Problems(r.Warnings), "r.yaml:1:49: PATH: ${env:PATH} makes PATH a secret, which no command inherits")
}

func TestNoSecretsJudgesAllElse(t *testing.T) {
	const text = `external_url: ${env:A}
notifiers:
  - {name: a, type: slack, with: {url: "${env:A}", port: "${file:absent}", method: "${env:A}", to: [a@example.com]}}
jobs: [{name: a, cron: "${env:A}", timezone: "${env:A}", run: x}, {name: b, every: "${env:A}", run: x}]
routes: [{match: "${env:A}", notify: a}, {notify: a}]
sources: [{name: a, type: mongodb, with: {uri: "${env:A}", database: a, collection: a}}]
tokens: [{name: a, secret: "${env:A}", can: read}, {name: b, secret: "${env:A}", can: read}]
`
	opts := options()
	opts.NoSecrets = true
	_, err := rules.Parse("r.yaml", []byte(text), opts)
	require.NoError(t, err)

	_, err = rules.Parse("r.yaml", []byte(text+`checks: [{name: a, type: http, with: {url: "${env:A}", to: nobody}}]`), opts)
	assert.EqualError(t, err, "r.yaml:8:60: to.0: is not an address")
}
