package labels_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/belfry-alerts/belfry/labels"
)

func TestIndexAgreesWithAScan(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "c"})
	values := rapid.StringMatching(`[xyz]{0,3}`)
	pieces := rapid.SampledFrom([]string{"x", "y", "xy", "(x|yz)", "[xy]", "z?", ".*", ".+", "y+", "(?i:X)", "|", "(x.*|.y)"})
	matcher := rapid.Custom(func(t *rapid.T) labels.Matcher {
		op, value := labels.Op(rapid.IntRange(0, 3).Draw(t, "op")), ""
		if op == labels.Equal || op == labels.NotEqual {
			value = values.Draw(t, "value")
		} else {
			for _, piece := range rapid.SliceOfN(pieces, 0, 3).Draw(t, "pieces") {
				value += piece
			}
		}
		m, err := labels.NewMatcher(names.Draw(t, "name"), op, value)
		require.NoError(t, err)
		return m
	})
	rapid.Check(t, func(t *rapid.T) {
		lists := rapid.SliceOfN(rapid.SliceOfN(matcher, 0, 3), 10, 40).Draw(t, "lists")
		index := labels.NewIndex[int]()
		for i, list := range lists {
			index.Add(list, i)
		}
		for _, m := range rapid.SliceOfN(rapid.MapOf(names, values), 10, 10).Draw(t, "sets") {
			set, want := labels.FromMap(m), []int{-1}
			for i, list := range lists {
				if labels.Matchers(list).Matches(set) {
					want = append(want, i)
				}
			}
			require.Equal(t, want, index.Matching(set, []int{-1}))
		}
	})
}

func variedIndex(tb testing.TB, size int) *labels.Index[int] {
	shapes := []string{
		`env="prod", team="team-%d"`,
		`env="prod", service="svc-%d", priority=~"P0|P1"`,
		`alertname="Alert%d", env!="test"`,
		`team=~"team-%d|squad-%[1]d|guild-%[1]d"`,
		`env=~"prod|staging", instance=~"host-%d\\..*"`,
		`service=~"svc-%d-.*"`,
		`instance=~".*\\.zone%d\\.example\\.com:\\d+"`,
		`env="prod", customer=~"[a-z]+-%d-[0-9]{4}"`,
	}
	index := labels.NewIndex[int]()
	for i := range size {
		index.Add(parse(tb, fmt.Sprintf(shapes[i%len(shapes)], i)), i)
	}
	return index
}

func typicalSet() labels.Set {
	return labels.FromMap(map[string]string{
		"alertname": "Alert42", "env": "prod", "team": "team-16", "service": "svc-9", "priority": "P1",
		"instance": "host-5.zone7.example.com:9100", "customer": "acme-3-2024",
	})
}

func TestIndexLookupAllocatesNothing(t *testing.T) {
	index, set, found := variedIndex(t, 1000), typicalSet(), make([]int, 0, 8)
	assert.Zero(t, testing.AllocsPerRun(100, func() { found = index.Matching(set, found[:0]) }))
	assert.Equal(t, []int{9, 16, 42}, found)
}

func BenchmarkIndex(b *testing.B) {
	for _, size := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			index, set, found := variedIndex(b, size), typicalSet(), make([]int, 0, 8)
			b.ReportAllocs()
			for b.Loop() {
				found = index.Matching(set, found[:0])
			}
		})
	}
}
