package runner

import (
	"sync"
	"time"
)

// pump hands what is added to one goroutine, in order and in batches. The
// goroutine exists only while there is work.
type pump[T any] struct {
	work func([]T)

	mu                     sync.Mutex
	queue                  []T
	urgent, running, timed bool
}

// add has the items, and all before them, worked on as soon as may be.
func (p *pump[T]) add(items ...T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue, p.urgent = append(p.queue, items...), true
	if !p.running {
		p.running = true
		go p.run()
	}
}

// addWithin lets an item wait for company.
func (p *pump[T]) addWithin(linger time.Duration, item T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, item)
	if !p.timed {
		p.timed = true
		time.AfterFunc(linger, func() {
			p.mu.Lock()
			p.timed = false
			p.mu.Unlock()
			p.add()
		})
	}
}

// rest takes what is waiting.
func (p *pump[T]) rest() (items []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	items, p.queue = p.queue, nil
	return items
}

func (p *pump[T]) run() {
	for p.goOn() {
		p.work(p.rest())
	}
}

func (p *pump[T]) goOn() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running, p.urgent = p.urgent, false
	return p.running
}
