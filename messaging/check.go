package messaging

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/plugins"
)

// Broker is a connection to a message broker. It never joins a real group,
// takes a real message or holds a lock.
type Broker interface {
	// Look records what the broker shows. An error means that it showed nothing.
	Look(ctx context.Context, look *Look) error
	Close() error
}

// Prober is a Broker that can send a message on a round trip, during a Look.
type Prober interface {
	Probe(ctx context.Context, name string) error
}

// Clock is the time by which a Check goes.
type Clock interface {
	Now() time.Time
	// Sleep returns early when ctx ends.
	Sleep(ctx context.Context, d time.Duration)
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now() }

func (systemClock) Sleep(ctx context.Context, d time.Duration) { wake.Sleep(ctx, d) }

// Check is a plugins.Check over a Broker.
type Check struct {
	// Clock may be replaced before the first run.
	Clock Clock

	settings Settings
	connect  func(context.Context) (Broker, error)

	mu     sync.Mutex
	broker Broker
	closed bool
}

// NewCheck returns a check that connects on its first run and stays connected.
// refusals, which may be nil, are the broker's own objections to its settings.
func NewCheck(settings Settings, connect func(context.Context) (Broker, error), refusals ...error) (plugins.Check, error) {
	if err := errors.Join(append(refusals, settings.Validate())...); err != nil {
		return nil, err
	}
	return &Check{Clock: systemClock{}, settings: settings, connect: connect}, nil
}

// Check takes a snapshot and diagnoses it.
func (c *Check) Check(ctx context.Context, run plugins.Run) (plugins.Result, error) {
	broker, err := c.connection(ctx)
	if err != nil {
		return plugins.Result{}, err
	}
	// A slow probe or glance must leave time to hand in the result.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/10*9)
		defer cancel()
	}
	probed := make(chan error, 1)
	go func() { probed <- c.probe(ctx, broker) }()

	remembered := recall(run.State)
	snapshot, err := c.look(ctx, broker, remembered.marks, false)
	if err != nil {
		<-probed
		return plugins.Result{}, err
	}
	glances := c.glances(ctx, broker, remembered, snapshot)
	snapshot.ProbeErr = <-probed
	result := Diagnose(c.settings, run.State, snapshot, glances...)
	if len(result.State) > maxState {
		return plugins.Result{}, errors.New("there is more to remember than one check can hold: narrow its patterns")
	}
	return result, nil
}

// Close ends the connection.
func (c *Check) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	broker := c.broker
	if c.broker, c.closed = nil, true; broker == nil {
		return nil
	}
	return broker.Close()
}

func (c *Check) connection(ctx context.Context) (Broker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.New("the check is closed")
	}
	if c.broker == nil {
		broker, err := c.connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("connecting: %w", err)
		}
		c.broker = broker
	}
	return c.broker, nil
}

func (c *Check) probe(ctx context.Context, broker Broker) error {
	prober, ok := broker.(Prober)
	if !ok || !c.settings.Probe {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.settings.ProbeTimeout)
	defer cancel()
	return prober.Probe(ctx, c.settings.ProbeName)
}

func (c *Check) look(ctx context.Context, broker Broker, marks map[string]string, glance bool) (Snapshot, error) {
	look := &Look{Settings: c.settings, Now: c.Clock.Now(), Glance: glance, last: marks}
	look.snapshot = Snapshot{At: look.Now, DeadLetters: map[string]int64{}, Marks: map[string]string{}}
	if err := broker.Look(ctx, look); err != nil {
		return Snapshot{}, err
	}
	var groups, partitions int
	for _, queue := range look.snapshot.Queues {
		for _, group := range queue.Groups {
			groups, partitions = groups+1, partitions+len(group.Partitions)
		}
	}
	if groups > MaxGroups || partitions > MaxPartitions {
		return Snapshot{}, fmt.Errorf("%d groups with %d partitions match, and one check can watch %d with %d: narrow its patterns",
			groups, partitions, MaxGroups, MaxPartitions)
	}
	return look.snapshot, nil
}

// glances looks again, for a few seconds, while it is unclear whether messages
// are picked up as they come. One look per run cannot tell: runs a minute apart
// always meet a 10 s poll at the same point of its cycle.
func (c *Check) glances(ctx context.Context, broker Broker, scratch *memory, first Snapshot) []Snapshot {
	var glances []Snapshot
	// Half the time between runs at most, so that runs never overlap.
	allowed := min(int(scratch.interval(first.At)/2/glanceGap), maxGlances)
	for latest := first; len(glances) < allowed && scratch.watch(c.settings, latest); {
		c.Clock.Sleep(ctx, glanceGap)
		var err error
		if latest, err = c.look(ctx, broker, first.Marks, true); err != nil {
			break // The full look stands, and the next run meets the same trouble.
		}
		glances = append(glances, latest)
	}
	return glances
}

// Pause waits a moment between two tries of a probe, or until ctx ends.
func Pause(ctx context.Context) { systemClock{}.Sleep(ctx, 100*time.Millisecond) }
