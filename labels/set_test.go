package labels_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/belfry-alerts/belfry/labels"
)

func TestSetBehavesLikeAMapWithoutEmptyValues(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "ab", "b", "é", strings.Repeat("n", 200)})
	values := rapid.SampledFrom([]string{"", "x", "\x00", strings.Repeat("v", 127), strings.Repeat("v", 128), strings.Repeat("v", 20_000)})
	rapid.Check(t, func(t *rapid.T) {
		model := rapid.MapOf(names, values).Draw(t, "labels")
		name, value := names.Draw(t, "name"), values.Draw(t, "value")
		set := labels.FromMap(model).With(name, value)
		model[name] = value
		maps.DeleteFunc(model, func(_, value string) bool { return value == "" })

		require.Equal(t, model, set.Map())
		require.Equal(t, labels.FromMap(model), set)
		require.Equal(t, set, labels.Unpack(set.Packed()))
		require.Equal(t, len(model) == 0, set.IsEmpty())
		require.Equal(t, value, set.Get(name))
		require.Equal(t, labels.FromMap(map[string]string{"a": model["a"], "b": model["b"]}), set.Only("b", "a"))
	})
}

func TestNewKeepsTheLastValueOfAName(t *testing.T) {
	set := labels.New(labels.Label{Name: "b", Value: "1"}, labels.Label{Name: "a", Value: `"`}, labels.Label{Name: "b", Value: "2"})
	assert.Equal(t, `{a="\"", b="2"}`, set.String())
}

func FuzzUnpack(f *testing.F) {
	f.Add(labels.FromMap(map[string]string{"a": "1", "b": strings.Repeat("v", 300)}).Packed())
	f.Add("\x01a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Fuzz(func(t *testing.T, packed string) {
		for name, value := range labels.Unpack(packed).All() {
			require.Contains(t, packed, name)
			require.Contains(t, packed, value)
			require.NotEmpty(t, value)
		}
	})
}
