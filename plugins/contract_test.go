package plugins_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
)

type login struct {
	Token string `json:"token" required:"true" secret:"true" doc:"The token."`
}

type settings struct {
	login
	Mode    string            `json:"mode,omitempty" enum:"fast,safe"`
	Wait    time.Duration     `json:"wait"`
	File    plugins.Path      `json:"file"`
	To      []string          `json:"to"`
	Headers map[string]string `json:"headers"`
	Limits  *struct {
		Count uint    `json:"count"`
		Share float64 `json:"share"`
	} `json:"limits"`
	Body    any `json:"body"`
	Loud    bool
	Skipped string `json:"-"`
}

// capture returns a type whose constructor hands its settings to got.
func capture(defaults settings, got *settings) plugins.CheckType {
	return plugins.NewCheckType(plugins.Info{Name: "test"}, defaults, func(s settings, config plugins.Config) (plugins.Check, error) {
		if *got = s; config.Log == nil {
			return nil, errors.New("no logger")
		}
		return nil, nil
	})
}

func TestSettingsAreDescribedFromTheirStruct(t *testing.T) {
	text := &plugins.Setting{Kind: plugins.KindString}
	assert.Equal(t, []plugins.Setting{
		{Name: "token", Kind: plugins.KindString, Doc: "The token.", Required: true, Secret: true},
		{Name: "mode", Kind: plugins.KindString, Enum: []string{"fast", "safe"}, Default: "safe"},
		{Name: "wait", Kind: plugins.KindDuration, Default: "5s"},
		{Name: "file", Kind: plugins.KindPath},
		{Name: "to", Kind: plugins.KindList, Elem: text},
		{Name: "headers", Kind: plugins.KindMap, Elem: text},
		{Name: "limits", Kind: plugins.KindObject, Fields: []plugins.Setting{
			{Name: "count", Kind: plugins.KindInt}, {Name: "share", Kind: plugins.KindFloat},
		}},
		{Name: "body", Kind: plugins.KindAny},
		{Name: "loud", Kind: plugins.KindBool},
	}, capture(settings{Mode: "safe", Wait: 5 * time.Second}, nil).Settings)
}

func TestInstancesStartFromDefaultsThatTheyDoNotShare(t *testing.T) {
	var got settings
	defaults := settings{login: login{Token: "none"}, Mode: "safe", Headers: map[string]string{"a": "1"}}
	typ := capture(defaults, &got)
	_, err := typ.New(plugins.Config{With: []byte(`{"token": "t", "headers": {"b": "2"}}`)})
	require.NoError(t, err)
	assert.Equal(t, settings{login: login{Token: "t"}, Mode: "safe", Headers: map[string]string{"a": "1", "b": "2"}}, got)

	_, err = typ.New(plugins.Config{})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1"}, got.Headers)

	_, err = typ.New(plugins.Config{With: []byte(`{"mode": 1}`)})
	assert.ErrorContains(t, err, "mode")
}

func TestClassifySeesThroughWrapping(t *testing.T) {
	cause := errors.New("refused")
	for err, want := range map[error]plugins.SendError{
		cause:                    {},
		plugins.Permanent(cause): {Permanent: true},
		fmt.Errorf("posting: %w", plugins.RetryAfter(time.Minute, cause)): {Wait: time.Minute},
	} {
		want.Err = err
		assert.Equal(t, want, plugins.Classify(err))
		assert.ErrorIs(t, err, cause)
	}
}

func TestPriorities(t *testing.T) {
	priority, err := plugins.ParsePriority(" p1 ")
	require.NoError(t, err)
	assert.Equal(t, plugins.P1, priority)
	_, err = plugins.ParsePriority("P5")
	require.ErrorContains(t, err, `"P5" is not a priority`)

	ranked := []plugins.Priority{plugins.P0, plugins.P1, plugins.P2, plugins.P3, plugins.P4, ""}
	for i, a := range ranked {
		for j, b := range ranked {
			assert.Equal(t, i < j, a.Above(b), "%q above %q", a, b)
		}
	}
}

func TestNoServiceTakesASampleForARepeat(t *testing.T) {
	first, second := plugins.Sample(), plugins.Sample()
	assert.NotEqual(t, first.ID, second.ID)
	assert.NotEqual(t, first.Subject, second.Subject)
}

func TestTheSDKImportsNothingOfTheDaemon(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	var ours []string
	for _, path := range strings.Fields(string(output)) {
		if inside, ok := strings.CutPrefix(path, "github.com/belfry-alerts/belfry/"); ok {
			ours = append(ours, inside)
		}
	}
	assert.ElementsMatch(t, []string{"plugins", "plugins/wire"}, ours)
}
