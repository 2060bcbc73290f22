package embedded

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"
)

// lazyDelay is how long Lazy commits wait for a flush, and a failed flush for the next.
const lazyDelay = time.Second

// disk is the file and the goroutine that alone writes to it.
type disk struct {
	file *file
	log  *slog.Logger
	// now and soon ask for a flush, at once or after lazyDelay.
	now, soon, stop chan struct{}
	stopped         chan error

	// The store's mutex guards the rest.

	// next is the flush that will cover what is committed now, if anyone waits for it.
	next    *flush
	failing bool
	damage  error
}

// flush is one write to the disk, shared by all who wait for it.
type flush struct {
	done chan struct{}
	err  error
}

func newDisk(file *file, log *slog.Logger) *disk {
	return &disk{
		file: file, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
		now: make(chan struct{}, 1), soon: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan error, 1),
	}
}

// wait returns at once for a nil flush.
func (f *flush) wait(ctx context.Context) error {
	if f == nil {
		return nil
	}
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// requestFlush sees to it that the backlog reaches the disk, and returns the flush
// that a durable commit must wait for. The store is locked.
func (s *Store) requestFlush(durable bool) *flush {
	d := s.disk
	switch {
	case d == nil || s.journal.backlog == 0 && !d.failing:
	case durable:
		if d.next == nil {
			d.next = &flush{done: make(chan struct{})}
		}
		signal(d.now)
		return d.next
	case s.journal.backlog >= eagerBacklog && !d.failing:
		signal(d.now)
	default:
		signal(d.soon)
	}
	return nil
}

func (s *Store) flushLoop() {
	d := s.disk
	var due <-chan time.Time
	moved := 0
	for {
		select {
		case <-d.stop:
			_, err := s.flush()
			d.stopped <- errors.Join(err, d.file.close())
			return
		case <-d.soon:
			if due == nil {
				due = time.After(lazyDelay)
			}
			continue
		case <-d.now:
		case <-due:
		}
		due = nil
		written, err := s.flush()
		if err != nil {
			signal(d.soon)
			continue
		}
		// Compaction keeps ahead of what commits write; what it wrote itself is no reason for more.
		moved = s.compact(segmentSize + 3*max(written-moved, 0))
	}
}

// flush brings the file up to date in one bbolt transaction. It takes the backlog
// between commits, so the file never holds part of a transaction.
func (s *Store) flush() (written int, err error) {
	d := s.disk
	s.mu.Lock()
	waiting, segments, span := d.next, s.journal.unflushed(), s.journal.span
	d.next = nil
	s.mu.Unlock()

	err = d.file.write(span, segments)

	s.mu.Lock()
	failed := d.failing
	if d.failing = err != nil; err == nil {
		written = s.journal.markFlushed(segments)
	}
	s.mu.Unlock()
	if waiting != nil {
		waiting.err = err
		close(waiting.done)
	}
	if err != nil && !failed {
		d.log.Error("The embedded store cannot write to disk", "error", err)
	} else if err == nil && failed {
		d.log.Info("The embedded store writes to disk again", "path", d.file.path)
	}
	return written, err
}
