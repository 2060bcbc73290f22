package mongoconsumer

import (
	"context"
	"sync"
	"time"
)

// maxLanes bounds each list of lanes in memory. The poll finds again whatever is left out.
const maxLanes = 4096

// dispatcher gives each lane with work a turn, in the order that it heard of them.
type dispatcher struct {
	*Consumer
	ready []lane
	// active holds the lanes that are ready or have their turn.
	active  map[string]*activity
	running int
	// later holds the timers of the lanes that wait for a backoff, a gap or another's lease.
	later map[string]*time.Timer
	due   chan lane
	ended chan ending
}

type activity struct {
	// again says that news came after the turn began, which the turn may not have seen.
	running, again bool
}

// ending is how a turn went: after how long its lane wants another, if at all.
type ending struct {
	lane lane
	wait time.Duration
	err  error
}

// never is the wait of a lane that needs no further turn.
const never time.Duration = -1

func (c *Consumer) dispatch(ctx context.Context) {
	d := &dispatcher{
		Consumer: c, active: map[string]*activity{}, later: map[string]*time.Timer{},
		due: make(chan lane, c.laneLimit), ended: make(chan ending, c.options.Workers),
	}
	ctx, stopTurns := context.WithCancel(ctx)
	calls, stopCalls := outlive(ctx, stopGrace)
	var turns sync.WaitGroup
	ticker := time.NewTicker(c.options.pause())
	defer func() {
		ticker.Stop()
		stopTurns()
		turns.Wait()
		stopCalls()
		for _, timer := range d.later {
			timer.Stop()
		}
	}()
	for {
		for d.running < c.options.Workers && len(d.ready) > 0 {
			l := d.begin()
			turns.Go(func() { d.ended <- c.takeTurn(ctx, calls, l) })
		}
		hints := c.hints
		if len(d.ready) >= c.laneLimit {
			hints = nil
		}
		select {
		case l := <-hints:
			d.offer(l)
		case l := <-d.due:
			d.forget(l)
			d.offer(l)
		case e := <-d.ended:
			d.end(e)
		case <-ticker.C:
			c.health.beat()
		case <-ctx.Done():
			return
		}
	}
}

func (d *dispatcher) offer(l lane) {
	if a := d.active[l.name]; a != nil {
		a.again = a.running
		return
	}
	d.active[l.name], d.ready = &activity{}, append(d.ready, l)
}

func (d *dispatcher) begin() lane {
	l := d.ready[0]
	d.ready = d.ready[1:]
	d.active[l.name].running = true
	d.running++
	d.log.Debug("dispatching", "lane", l.name)
	return l
}

func (d *dispatcher) end(e ending) {
	l := e.lane
	again := d.active[l.name].again
	delete(d.active, l.name)
	d.running--
	d.forget(l)
	switch {
	case e.wait == 0, again && e.err == nil:
		d.offer(l)
	case e.wait > 0 && len(d.later) < d.laneLimit:
		d.later[l.name] = time.AfterFunc(e.wait, func() {
			select {
			case d.due <- l:
			default:
			}
		})
	default:
		e.err = nil // No turn is to come that would clear it.
	}
	d.health.note(l.name, Unreachable, e.err)
}

func (d *dispatcher) forget(l lane) {
	if timer := d.later[l.name]; timer != nil {
		timer.Stop()
		delete(d.later, l.name)
	}
}
