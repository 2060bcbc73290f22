package runner_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/store/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type counter struct{ n int }

func (c *counter) Fields(fields *codec.Codec) { codec.Int(fields, &c.n) }

type turn = runner.Turn[*counter]

// engine is a func as the engine.
type engine func()

func (e engine) Apply(context.Context, []alerts.Input) ([]alerts.Result, error) {
	e()
	return nil, nil
}

func newCore(t *testing.T, link runnertest.Condition, sink engine) *runner.Core[*counter] {
	shared := &runnertest.Link{Store: embedded.InMemory()}
	shared.Set(link)
	t.Cleanup(func() { assert.NoError(t, shared.Store.Close()) })
	return runner.New(runner.Options{Store: shared, Alerts: sink}, runner.Kind[*counter]{
		Name: "counter", New: func() *counter { return new(counter) }, Pulse: func() {}, Merge: func(*turn, *counter) {},
	})
}

func TestAPanicEndsRunAndSparesTheRestOfItsBatch(t *testing.T) {
	for name, c := range map[string]struct {
		link  runnertest.Condition
		fault func(*turn)
	}{
		"in a decision": {runnertest.Well, func(*turn) { panic("bug") }},
		"in an outage":  {runnertest.Refusing, func(*turn) { panic("bug") }},
		"in an effect":  {runnertest.Well, func(t *turn) { t.Then(func() { panic("bug") }) }},
		"in the engine": {runnertest.Well, func(t *turn) { t.Alert(alerts.Input{Kind: alerts.Raise}) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				core := newCore(t, c.link, func() { panic("bug") })
				core.Do(func(t *turn) {
					if t.State.n++; t.Name == "bad" {
						c.fault(t)
					}
				}, "before", "bad", "after")
				require.EqualError(t, core.Run(t.Context(), func() {}), "panic: bug")
				states, _ := core.States(t.Context(), "before", "after")
				assert.Equal(t, []*counter{{1}, {1}}, states)
			})
		})
	}
}

func TestRunStopsBeatingWhileABatchIsStuck(t *testing.T) {
	for _, where := range []string{"a decision", "the engine"} {
		t.Run(where, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				freed := make(chan struct{})
				core := newCore(t, runnertest.Well, func() { <-freed })
				var beats atomic.Int32
				go func() { assert.NoError(t, core.Run(t.Context(), func() { beats.Add(1) })) }()
				core.Submit(func(t *turn) {
					if t.Alert(alerts.Input{Kind: alerts.Raise}); where == "a decision" {
						<-freed
					}
				}, "stuck")
				time.Sleep(15 * time.Second)
				beats.Store(0)
				time.Sleep(time.Minute)
				assert.Zero(t, beats.Load())
				close(freed)
				time.Sleep(3 * time.Second)
				assert.NotZero(t, beats.Load())
			})
		})
	}
}

type endless struct{}

func (endless) Idle() bool { return false }
func (endless) Interrupt() {}

func TestDrainGivesUpOnWorkThatNeverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		newCore(t, runnertest.Well, func() {}).Drain(ctx, endless{})
		assert.InDelta(t, 80, time.Since(began).Seconds(), 1)
	})
}
