package checks_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// A run is . (well), x (a finding), ? (unknown), e (an event) or ! (an error), five minutes
// after the last. What it says about CheckFailed is + (raise), = (refresh), - (resolve) or a space.
func TestThresholds(t *testing.T) {
	rule := &rules.Check{Name: "api", Failures: 3, Successes: 2}
	for runs, want := range map[string]string{
		"xxxx...":   "  += - ",
		"xx.xx.xxx": "        +",
		"xxx.x..":   "  + = -",
		"xx?x?.?.":  "   +   -",
		"xxx!!!..":  "  +    -",
		"?...":      "    ",
		"e....e":    "+  - +",
		"e.e...":    "+ =  -",
	} {
		var counts []checks.Count
		said := []byte(strings.Repeat(" ", len(runs)))
		for i, run := range runs {
			var findings []plugins.Finding
			var failure error
			if run == '!' {
				failure = errors.New("the plugin is down")
			} else if run != '.' {
				findings = []plugins.Finding{{Unknown: run == '?', Event: run == 'e'}, {Unknown: run == '?'}}
			}
			var inputs []alerts.Input
			counts, inputs = checks.Judge(rule, counts, findings, failure, time.Unix(int64(300*i), 0))
			for _, input := range inputs {
				if input.Key.Get(labels.AlertName) == checks.AlertFailed {
					require.EqualValues(t, ' ', said[i], "one word per run")
					said[i] = map[alerts.Kind]byte{alerts.Raise: '+', alerts.Refresh: '=', alerts.Resolve: '-'}[input.Kind]
				}
			}
		}
		assert.Equal(t, want, string(said), runs)
	}
}

func TestAFindingBecomesAnAlert(t *testing.T) {
	rule := &rules.Check{Name: "orders", Failures: 1, Raises: rules.Raises{Labels: labels.FromMap(map[string]string{"team": "data"})}}
	finding := plugins.Finding{
		Name: "ConsumerStalled", Labels: map[string]string{"group": "billing", "job": "x"},
		Summary: "stalled", Description: "restart it", Priority: plugins.P1,
	}
	_, inputs := checks.Judge(rule, nil, []plugins.Finding{finding}, nil, time.Now())
	assert.Equal(t, []alerts.Input{{
		Kind: alerts.Raise, Origin: alerts.FromWatch, Priority: plugins.P1,
		Key:  labels.FromMap(map[string]string{"alertname": "ConsumerStalled", "check": "orders", "group": "billing", "target_job": "x"}),
		Body: alerts.Body{Labels: rule.Labels, Summary: "stalled", Description: "restart it"},
	}}, inputs)

	rule.Priority = plugins.P3
	_, inputs = checks.Judge(rule, nil, []plugins.Finding{finding}, nil, time.Now())
	assert.Equal(t, plugins.P3, inputs[0].Priority)
}

func TestFindingsBeyondTheLimitAreOneAlertAndResolveNoOther(t *testing.T) {
	rule := &rules.Check{Name: "many", Failures: 1, Successes: 1}
	findings := make([]plugins.Finding, checks.MaxFindings+7)
	for i := range findings {
		findings[i].Labels = map[string]string{"n": strconv.Itoa(i)}
	}
	counts, inputs := checks.Judge(rule, nil, findings, nil, time.Now())
	require.Len(t, inputs, checks.MaxFindings+1)
	assert.Contains(t, inputs[checks.MaxFindings].Summary, "7 findings beyond")

	slices.Reverse(findings)
	_, inputs = checks.Judge(rule, counts, findings, nil, time.Now())
	require.Len(t, inputs, checks.MaxFindings+1)
	for _, input := range inputs {
		require.Equal(t, alerts.Refresh, input.Kind)
	}
}
