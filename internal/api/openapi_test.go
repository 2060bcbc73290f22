package api_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/api"
	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/desk"
)

func loadSpec(t *testing.T) *openapi3.T {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromFile("../../docs/openapi.yaml")
	require.NoError(t, err)
	spec.Servers = nil
	return spec
}

func operationsOf(spec *openapi3.T) map[string]*openapi3.Operation {
	all := map[string]*openapi3.Operation{}
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			all[method+" "+path] = operation
		}
	}
	return all
}

func TestEveryRouteIsDescribedWithItsAbility(t *testing.T) {
	described := operationsOf(loadSpec(t))
	for _, route := range api.Routes(new(desk.Desk), nil) {
		operation := described[strings.Replace(route.Pattern, "...", "", 1)]
		if assert.NotNil(t, operation, route.Pattern) && route.Needs != access.Open {
			assert.EqualValues(t, route.Needs, operation.Extensions["x-ability"], route.Pattern)
		}
	}
}

// client holds each reply of a real replica against the OpenAPI file, and each request that succeeds.
type client struct {
	*belfrytest.Replica
	t      *testing.T
	router routers.Router
	// untried holds the operations that were never called.
	untried map[string]*openapi3.Operation
}

func start(t *testing.T, opts belfrytest.Options) *client {
	t.Helper()
	spec := loadSpec(t)
	router, err := legacy.NewRouter(spec) // it validates the file
	require.NoError(t, err)
	return &client{belfrytest.Start(t, opts), t, router, operationsOf(spec)}
}

// call takes a request as "METHOD PATH", or "METHOD PATH BODY", and requires a status.
func (c *client) call(status int, request string) string {
	c.t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	method, path, body := parts[0], parts[1], parts[2]
	reply := c.Request(method, path, body)
	require.Equal(c.t, status, reply.Status, "%.200s: %s", request, reply.Body)

	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	route, params, err := c.router.FindRoute(r)
	require.NoError(c.t, err, path)
	delete(c.untried, method+" "+route.Path)
	asked := &openapi3filter.RequestValidationInput{
		Request: r, Route: route, PathParams: params,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true},
	}
	if status == http.StatusOK {
		assert.NoError(c.t, openapi3filter.ValidateRequest(c.t.Context(), asked), request)
	}
	assert.NoError(c.t, openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: asked, Status: status, Header: reply.Header, Body: io.NopCloser(strings.NewReader(reply.Body)), Options: asked.Options,
	}), "%.200s", request)
	var value any
	if described := route.Operation.Responses.Status(status); described != nil && json.Unmarshal([]byte(reply.Body), &value) == nil {
		assert.Empty(c.t, undescribed(value, described.Value.Content.Get("application/json").Schema), "%.200s", request)
	}
	return reply.Body
}

// get is call for a request that must succeed, with its reply decoded.
func get[T any](c *client, request string) (reply T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.call(http.StatusOK, request)), &reply))
	return reply
}

// await calls until the reply holds a text.
func (c *client) await(request, text string) {
	c.t.Helper()
	belfrytest.Await(c.t, text+" from "+request, func() bool { return strings.Contains(c.call(http.StatusOK, request), text) })
}

// undescribed returns the fields of a value that none of the schemas names. The
// schemas allow further fields, so that clients made from them outlast a new one.
func undescribed(value any, schemas ...*openapi3.SchemaRef) (fields []string) {
	var items []*openapi3.SchemaRef
	properties := map[string][]*openapi3.SchemaRef{}
	for i := 0; i < len(schemas); i++ {
		schema := schemas[i].Value
		if schema.AdditionalProperties.Schema != nil {
			return nil
		}
		if schemas = slices.Concat(schemas, schema.AllOf, schema.AnyOf); schema.Items != nil {
			items = append(items, schema.Items)
		}
		for name, property := range schema.Properties {
			properties[name] = append(properties[name], property)
		}
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			fields = append(fields, undescribed(item, items...)...)
		}
	case map[string]any:
		for name, field := range value {
			if properties[name] == nil {
				fields = append(fields, name)
			}
			fields = append(fields, undescribed(field, properties[name]...)...)
		}
	}
	return fields
}

func TestEveryOperationAnswersAsDescribed(t *testing.T) {
	t.Parallel()
	receiver := belfrytest.NewReceiver(t)
	c := start(t, belfrytest.Options{Token: "a-token", Rules: `
notifiers: [` + receiver.Notifier("hook") + `]
jobs:
  - {name: quick, cron: "@yearly", run: echo hello}
  - {name: slow, cron: "@yearly", run: sleep 600}
checks:
  - {name: disk, every: 1s, type: command, with: {run: "echo 'full | used=99%'; exit 2"}, failures: 1}
  - {name: rare, every: 30d, type: command, with: {run: "true"}}
heartbeats:
  - {name: backup, every: 1h}
`})
	for _, path := range []string{
		"/-/ready", "/-/healthy", "/metrics", "/v1/status", "/v1/alerts", "/v1/silences", "/v1/dead-letters", "/v1/jobs", "/v1/jobs/quick",
		"/v1/jobs/quick/history", "/v1/checks", "/v1/checks/rare", "/v1/heartbeats", "/v1/heartbeats/backup",
	} {
		c.call(http.StatusOK, "GET "+path)
	}
	c.call(http.StatusOK, "POST /-/reload")
	c.call(http.StatusNotFound, "POST /callbacks/hook")
	tourAlerts(c)
	tourWatches(c)
	tourDeadLetters(c, receiver)
	c.await("GET /v1/status", "last_success")
	assert.Empty(t, slices.Sorted(maps.Keys(c.untried)))
}

func tourAlerts(c *client) {
	id := get[api.Posted](c, `POST /v1/alerts {"name":"Disk","labels":{"host":"a"},"priority":"P1","summary":"s","description":"d",
		"annotations":{"a":"b"},"url":"http://example.com","status":"firing","version":1}`).Alerts[0].ID
	alert := "/v1/alerts/" + string(id)
	c.call(http.StatusOK, "POST "+alert+`/ack {"by":"dev","note":"on it","for":"1d"}`)
	silence := get[desk.Silence](c, `POST /v1/silences {"match":"host=a","for":"2h","comment":"swap","by":"dev"}`)
	why := get[desk.Why](c, "GET "+alert)
	assert.Equal(c.t, []string{"dev (admin)", "dev (admin)", silence.ID}, []string{silence.CreatedBy, why.Ack.By, why.Muted.By})
	assert.Equal(c.t, 1, get[desk.AlertPage](c, "GET /v1/alerts?state=muted&match=host%3Da&search=disk&limit=5").Total)

	c.call(http.StatusOK, "DELETE "+alert+"/ack")
	c.call(http.StatusOK, "DELETE /v1/silences/"+silence.ID)
	assert.Equal(c.t, 1, get[desk.AlertPage](c, "GET /v1/alerts?state=open&match=host%3Da").Total)
	assert.Contains(c.t, c.call(http.StatusOK, "GET /v1/silences?expired=true"), `"expired_by":"admin"`)
	c.call(http.StatusOK, `POST /v1/alerts [{"name":"Disk","labels":{"host":"a"},"status":"resolved"}]`)
	c.await("GET /v1/alerts?state=ended", `"status":"resolved"`)
	c.call(http.StatusConflict, "POST "+alert+"/ack")
}

func tourWatches(c *client) {
	c.call(http.StatusOK, `POST /v1/jobs/quick/run {"by":"dev"}`)
	c.await("GET /v1/jobs/quick/history", `"outcome":"succeeded"`)
	assert.Regexp(c.t, `"by":"dev \(admin\)".*"text":"hello`, c.call(http.StatusOK, "GET /v1/jobs/quick/output"))
	c.call(http.StatusOK, "POST /v1/jobs/quick/pause")
	c.call(http.StatusOK, "POST /v1/jobs/slow/run")
	c.call(http.StatusConflict, "POST /v1/jobs/slow/run")
	assert.Regexp(c.t, `"paused":{"by":"admin".*"running":`, c.call(http.StatusOK, "GET /v1/jobs"))
	c.call(http.StatusOK, "POST /v1/jobs/quick/resume")
	assert.NotContains(c.t, c.call(http.StatusOK, "GET /v1/jobs?search=QUI"), "paused")
	c.call(http.StatusOK, "POST /v1/jobs/slow/cancel")
	c.await("GET /v1/jobs/slow", `"outcome":"cancelled"`)
	c.call(http.StatusConflict, "POST /v1/jobs/quick/cancel")

	c.await("GET /v1/checks/disk", `"status":"down"`)
	c.await("GET /v1/checks?limit=1", `"next":`)
	c.call(http.StatusOK, "GET /ping/backup?rid=1")
	c.call(http.StatusOK, "POST /ping/backup")
	c.Request(http.MethodPost, "/ping/backup/3", "no space")
	c.await("GET /v1/heartbeats/backup", `"exit_code":3,"body":"no space"`)
	c.await("GET /v1/heartbeats", `"status":"failed"`)
}

func tourDeadLetters(c *client, receiver *belfrytest.Receiver) {
	receiver.Fail(http.StatusBadRequest, 0)
	ids := get[api.Posted](c, `POST /v1/alerts [{"name":"Replayed"},{"name":"Discarded"}]`).Alerts
	c.await("GET /v1/dead-letters?notifier=hook", "Replayed")
	c.await("GET /v1/dead-letters", "Discarded")
	receiver.Mend()
	assert.Equal(c.t, 1, get[api.Cleared](c, `POST /v1/dead-letters/discard {"ids":["`+string(ids[1].ID)+`/hook"]}`).Count)
	c.call(http.StatusOK, `POST /v1/dead-letters/replay {"all":true}`)
	receiver.Await(1, "Replayed")
	assert.Empty(c.t, receiver.Messages("Discarded"))
}
