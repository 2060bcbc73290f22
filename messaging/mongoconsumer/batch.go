package mongoconsumer

import (
	"context"
	"errors"
	"sync"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// batcher lets concurrent callers share a round trip. Nobody waits for a batch to
// fill: it is whatever gathered during the one before.
type batcher[Job any] struct {
	// flush does the jobs, and leaves in each its own result. An error fails them all.
	flush func(context.Context, []*Job) error

	flushing sync.Mutex
	mu       sync.Mutex
	open     *batch[Job]
}

type batch[Job any] struct {
	jobs []*Job
	done chan struct{}
	err  error
}

// do runs under the context of the batch's first caller, so all must pass the same one.
func (b *batcher[Job]) do(ctx context.Context, job *Job) error {
	b.mu.Lock()
	first := b.open == nil
	if first {
		b.open = &batch[Job]{done: make(chan struct{}), err: errors.New("the batch was cut short by a panic")}
	}
	mine := b.open
	mine.jobs = append(mine.jobs, job)
	b.mu.Unlock()
	if first {
		b.lead(ctx, mine)
	}
	<-mine.done
	return mine.err
}

func (b *batcher[Job]) lead(ctx context.Context, mine *batch[Job]) {
	defer close(mine.done)
	b.flushing.Lock()
	defer b.flushing.Unlock()
	b.mu.Lock()
	b.open = nil
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	mine.err = b.flush(ctx, mine.jobs)
}

// writer batches the writes to one collection. One that is refused fails no other.
type writer struct{ batcher[write] }

type write struct {
	model mongo.WriteModel
	err   error
}

func newWriter(collection *mongo.Collection) *writer {
	return &writer{batcher[write]{flush: func(ctx context.Context, writes []*write) error {
		models := make([]mongo.WriteModel, len(writes))
		for i, w := range writes {
			models[i] = w.model
		}
		_, err := collection.BulkWrite(ctx, models, options.BulkWrite().SetOrdered(false))
		bulk, ok := errors.AsType[mongo.BulkWriteException](err)
		if !ok || bulk.WriteConcernError != nil {
			return err
		}
		for _, refusal := range bulk.WriteErrors {
			writes[refusal.Index].err = refusal.WriteError
		}
		return nil
	}}}
}

func (w *writer) write(ctx context.Context, model mongo.WriteModel) error {
	job := write{model: model}
	err := w.do(ctx, &job)
	return sizeError(0, errors.Join(err, job.err))
}
