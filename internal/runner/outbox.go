package runner

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/labels"
)

const (
	// maxNotices is where an outbox that nobody empties keeps only each alert's last word.
	maxNotices = 4096
	// sayAgainAfter spaces the tries while the engine can keep nothing.
	sayAgainAfter = 30 * time.Second
)

// outbox holds a name's alerts from the commit that decided them until the engine
// has them. One replica at a time empties it, which keeps them in order.
type outbox struct {
	Holder  string
	Until   time.Time
	Notices []notice
}

type notice struct {
	id    uint64
	input alerts.Input
}

func (o *outbox) Fields(c *codec.Codec) {
	codec.Text(c, &o.Holder)
	codec.Time(c, &o.Until)
	codec.List(c, &o.Notices, func(n *notice, c *codec.Codec) {
		codec.Int(c, &n.id)
		inputFields(&n.input, c)
	})
}

func inputFields(input *alerts.Input, c *codec.Codec) {
	codec.Int(c, &input.Kind)
	codec.Int(c, &input.Origin)
	codec.Text(c, &input.Priority)
	alerts.LabelsField(c, &input.Key)
	input.Body.Fields(c)
}

// post adds inputs, and takes the outbox if it is free. Just after an outage a
// lapsed lease says little, so then only news is reason to take it.
func (o *outbox) post(inputs []alerts.Input, token string, now time.Time, recovering bool) {
	for _, input := range inputs {
		o.Notices = append(o.Notices, notice{id: rand.Uint64(), input: input})
	}
	if len(o.Notices) > maxNotices {
		o.Notices = lastOfEach(o.Notices, func(n notice) labels.Set { return n.input.Key })
	}
	switch {
	case len(o.Notices) == 0:
		*o = outbox{}
	case !now.Before(o.Until) && (!recovering || len(inputs) > 0 || o.Holder == token):
		o.Holder, o.Until = token, now.Add(Lease)
	}
}

// lastOfEach keeps, in order, the last item about each alert.
func lastOfEach[T any](items []T, key func(T) labels.Set) (kept []T) {
	last := make(map[labels.Set]int, len(items))
	for i, item := range items {
		last[key(item)] = i
	}
	for i, item := range items {
		if last[key(item)] == i {
			kept = append(kept, item)
		}
	}
	return kept
}

// lastWords is how to repeat inputs that were said: where each alert stands, and nothing as news.
func lastWords(inputs []alerts.Input) []alerts.Input {
	inputs = lastOfEach(inputs, func(in alerts.Input) labels.Set { return in.Key })
	for i := range inputs {
		if inputs[i].Kind == alerts.Raise {
			inputs[i].Kind = alerts.Refresh
		}
	}
	return inputs
}

// teller hands alerts to the engine, in order, and remembers which notices it has.
type teller struct {
	sink    alerts.Sink
	faults  faults
	onSaid  func(names []string)
	letters pump[letter]

	// What the engine could not keep. Only the pump's goroutine touches these.
	unkept   []alerts.Input
	unkeptOf []letter
	triedAt  time.Time

	mu sync.Mutex
	// said holds the notices that were taken from each outbox: true once the engine has them.
	said map[string]map[uint64]bool
}

// letter is inputs for the engine, and their notices if they come from an outbox.
type letter struct {
	name   string
	ids    []uint64
	inputs []alerts.Input
	done   chan struct{}
}

func newTeller(sink alerts.Sink, faults faults, onSaid func([]string)) *teller {
	t := &teller{sink: sink, faults: faults, onSaid: onSaid, said: map[string]map[uint64]bool{}}
	t.letters.work = t.tell
	return t
}

// follow takes note of an outbox as it was committed, and sends what is new in it if this replica holds it.
func (t *teller) follow(name string, o outbox, token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(o.Notices) == 0 {
		delete(t.said, name)
		return
	}
	fresh, still := letter{name: name}, map[uint64]bool{}
	for _, n := range o.Notices {
		if said, taken := t.said[name][n.id]; taken {
			still[n.id] = said
		} else if o.Holder == token {
			still[n.id] = false
			fresh.ids, fresh.inputs = append(fresh.ids, n.id), append(fresh.inputs, n.input)
		}
	}
	if t.said[name] = still; len(still) == 0 {
		delete(t.said, name)
	}
	if len(fresh.ids) > 0 {
		t.letters.add(fresh)
	}
}

// strike removes from an outbox what the engine has.
func (t *teller) strike(name string, o *outbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o.Notices = slices.DeleteFunc(o.Notices, func(n notice) bool { return t.said[name][n.id] })
}

func (t *teller) tell(letters []letter) {
	var news []alerts.Input
	for _, l := range letters {
		if l.done != nil {
			defer close(l.done)
		}
		if news = append(news, l.inputs...); len(l.ids) > 0 {
			t.unkeptOf = append(t.unkeptOf, letter{name: l.name, ids: l.ids})
		}
	}
	if len(news) == 0 && (len(t.unkept) == 0 || time.Since(t.triedAt) < sayAgainAfter) {
		return
	}
	inputs := slices.Concat(t.unkept, news)
	t.triedAt = time.Now()
	err := t.faults.contain(func() error {
		_, err := t.sink.Apply(context.Background(), slices.Clone(inputs))
		return err
	})
	if err != nil {
		t.faults.log.Warn("alerts could not be kept, and will be said again", "count", len(inputs), "error", err)
		t.unkept = lastWords(inputs)
		return
	}
	t.onSaid(t.markSaid(t.unkeptOf))
	t.unkept, t.unkeptOf = nil, nil
}

func (t *teller) markSaid(letters []letter) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range letters {
		for _, id := range l.ids {
			if _, taken := t.said[l.name][id]; taken {
				t.said[l.name][id] = true
			}
		}
		names = append(names, l.name)
	}
	return names
}

// retry says again what is due for it, and returns the names whose outboxes are not yet empty.
func (t *teller) retry() []string {
	t.letters.add()
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.said))
}

func (t *teller) wait() {
	done := make(chan struct{})
	t.letters.add(letter{done: done})
	<-done
}
