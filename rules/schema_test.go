package rules_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/rules"
)

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	opts := options("TOKEN=xoxb-1", "N=3")
	text, err := rules.Schema(opts.Types)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"description": "Where to go."`)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("urn:belfry:rules", document))
	schema, err := compiler.Compile("urn:belfry:rules")
	require.NoError(t, err)

	full, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	check := func(more string) string {
		return `checks: [{name: a, type: http, with: {url: "https://x"` + more + `}}]`
	}
	for text, good := range map[string]bool{
		string(full): true,
		"jobs:":      true,
		check(`, port: "${env:N}", method: post, to: a@b, stall: 1D, ratio: 0.5, body: [1], headers: {a: 1}`): true,
		check(`, failures: 1`):   false,
		check(`, port: many`):    false,
		check(`, method: PATCH`): false,
		check(`, stall: 30`):     false,
		check(`, tls: {ca: x}`):  false,

		"job: []":                         false,
		"jobs: {name: a}":                 false,
		"alerts: [null]":                  false,
		"checks: [{name: a, type: http}]": false,
		"jobs: [{name: a, run: x}]":       false,
		"jobs: [{name: a, run: x, every: 1m, cron: '@daily'}]":      false,
		"jobs: [{name: a, run: x, every: 1m, retries: -1}]":         false,
		"routes: [{notify: console, group_wait: 1m}]":               false,
		"routes: [{notify: console, escalate: [{after: 1m}]}]":      false,
		"notifiers: [{name: a, type: console, send_resolved: nah}]": false,
		"quiet: [{from: 9am}]":                                      false,
		"tokens: [{name: a, secret: b, can: [write]}]":              false,
	} {
		var value any
		require.NoError(t, yaml.Load([]byte(text), &value))
		schemaErr := schema.Validate(value)
		_, loadErr := rules.Parse("r.yaml", []byte(text), opts)
		assert.Equal(t, good, schemaErr == nil, "schema: %s\n%v", text, schemaErr)
		assert.Equal(t, good, loadErr == nil, "loader: %s\n%v", text, loadErr)
	}
}
