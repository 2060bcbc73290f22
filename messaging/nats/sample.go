package nats

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/messaging"
)

const (
	// Each message is a request, so several go at once, and for a limited time.
	sampleRequests = 8
	sampleTime     = 2 * time.Second
)

// sample reads backwards from the newest message to the last one seen. It makes no consumer.
func sample(ctx context.Context, look *messaging.Look, stream jetstream.Stream, limit, streams int) (*messaging.Sample, error) {
	info := stream.CachedInfo()
	key, seen := "sample "+info.Config.Name, uint64(0)
	look.Recall(key, &seen)
	look.Note(key, seen)
	sample := &messaging.Sample{Restarted: seen > info.State.LastSeq}
	if sample.Restarted {
		seen = 0
	}
	next, floor := info.State.LastSeq, max(seen+1, info.State.FirstSeq, 1)
	budget, until := int64(messaging.SampleBytes/streams), time.Now().Add(sampleTime/time.Duration(streams))
	var sequences []uint64
	for next >= floor && limit > 0 && budget > 0 && time.Now().Before(until) {
		batch, err := readDown(ctx, stream, next, min(sampleRequests, limit, int(next-floor+1)))
		if err != nil {
			return nil, err
		}
		next, limit = next-uint64(len(batch)), limit-len(batch)
		for _, raw := range slices.DeleteFunc(batch, func(raw *jetstream.RawStreamMsg) bool { return raw == nil }) {
			message := summarize(look, raw)
			sample.Messages, sequences, budget = append(sample.Messages, message), append(sequences, raw.Sequence), budget-message.Size
		}
	}
	slices.Reverse(sample.Messages)
	slices.Reverse(sequences)
	for i, sequence := range sequences {
		sample.Messages[i].AfterUnseen, seen = sequence != seen+1, sequence
	}
	look.Note(key, seen)
	return sample, nil
}

// readDown reads count messages from a sequence number downwards. A deleted one is nil.
func readDown(ctx context.Context, stream jetstream.Stream, from uint64, count int) ([]*jetstream.RawStreamMsg, error) {
	batch := make([]*jetstream.RawStreamMsg, count)
	var requests errgroup.Group
	for i := range batch {
		requests.Go(func() (err error) {
			if batch[i], err = stream.GetMsg(ctx, from-uint64(i)); errors.Is(err, jetstream.ErrMsgNotFound) {
				return nil
			}
			return err
		})
	}
	return batch, requests.Wait()
}

func summarize(look *messaging.Look, raw *jetstream.RawStreamMsg) messaging.Message {
	message := messaging.Message{ID: strconv.FormatUint(raw.Sequence, 10), At: raw.Time, Size: int64(len(raw.Data))}
	look.Identify(&message, func(part string) []byte {
		if name, ok := strings.CutPrefix(part, "header."); ok && raw.Header.Get(name) != "" {
			return []byte(raw.Header.Get(name))
		}
		return map[string][]byte{"subject": []byte(raw.Subject), "body": raw.Data}[part]
	})
	return message
}
