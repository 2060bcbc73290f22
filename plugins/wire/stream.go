package wire

import (
	"errors"
	"runtime"
	"sync"

	"google.golang.org/protobuf/proto"
)

// fullBatch is the size at which a batch takes no further message.
const fullBatch = 256 << 10

// ErrTooLarge reports a message of more than MaxMessage bytes.
var ErrTooLarge = errors.New("the message is larger than the 64 MB that may pass to or from a plugin")

// Outbox gathers the messages of many goroutines into batches. Under load they
// share gRPC's cost per message, and a lone one waits for nothing.
type Outbox struct {
	wake    chan struct{}
	mu      sync.Mutex
	waiting [][]byte
}

// NewOutbox returns an empty outbox.
func NewOutbox() *Outbox { return &Outbox{wake: make(chan struct{}, 1)} }

// Put queues a message, and never blocks. One that it refuses harms no other.
func (o *Outbox) Put(message proto.Message) error {
	encoded, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	if len(encoded) > MaxMessage {
		return ErrTooLarge
	}
	o.mu.Lock()
	o.waiting = append(o.waiting, encoded)
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
	return nil
}

// Run sends batches until one fails or stop is closed.
func (o *Outbox) Run(stop <-chan struct{}, send func(*Batch) error) error {
	for {
		select {
		case <-stop:
			return nil
		case <-o.wake:
		}
		runtime.Gosched() // lets the goroutines that are ready add theirs
		for batch := o.take(); len(batch) > 0; batch = o.take() {
			if err := send(&Batch{Messages: batch}); err != nil {
				return err
			}
		}
	}
}

func (o *Outbox) take() (batch [][]byte) {
	const framing = 6
	o.mu.Lock()
	defer o.mu.Unlock()
	size := 0
	for i, message := range o.waiting {
		if size >= fullBatch {
			batch, o.waiting = o.waiting[:i], o.waiting[i:]
			return batch
		}
		size += len(message) + framing
	}
	batch, o.waiting = o.waiting, nil
	return batch
}

// Receive hands each message of a stream to handle, until the stream fails or ends.
func Receive[M any, P interface {
	*M
	proto.Message
}](receive func() (*Batch, error), handle func(P)) error {
	for {
		batch, err := receive()
		if err != nil {
			return err
		}
		for _, encoded := range batch.Messages {
			message := P(new(M))
			if err := proto.Unmarshal(encoded, message); err != nil {
				return err
			}
			handle(message)
		}
	}
}
