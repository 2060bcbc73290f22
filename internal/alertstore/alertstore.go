// Package alertstore says where in a store an alert's state, body and timeline live.
package alertstore

import (
	"context"
	"slices"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

// The kinds of record. A state's log is the timeline.
const (
	KindState = "alert"
	KindBody  = "body"
)

const readPage = 1000

// StateKey names an alert's state and its timeline.
func StateKey(id alerts.ID) store.Key { return store.Key{Kind: KindState, ID: string(id)} }

// BodyKey names an alert's body.
func BodyKey(id alerts.ID) store.Key { return store.Key{Kind: KindBody, ID: string(id)} }

// Decode reads an alert's records into alert. A damaged state reads as an unknown
// alert, so that the next word about it is sent rather than refused.
func Decode(alert *alerts.Alert, id alerts.ID, state, body []byte) {
	*alert = alerts.Alert{ID: id}
	if len(state) > 0 && codec.Decode(state, &alert.State) != nil {
		alert.State = alerts.State{}
	} else if len(body) > 0 && codec.Decode(body, &alert.Body) != nil {
		alert.Body = alerts.Body{}
	}
}

// Stored is an alert with the version of its state.
type Stored struct {
	alerts.Alert
	Version store.Version
}

// Load reads alerts whole, in order. One that is not stored has the phase Unknown.
func Load(ctx context.Context, s store.Store, ids []alerts.ID) ([]Stored, error) {
	loaded := make([]Stored, 0, len(ids))
	for page := range slices.Chunk(ids, readPage) {
		keys := make([]store.Key, 0, 2*len(page))
		for _, id := range page {
			keys = append(keys, StateKey(id), BodyKey(id))
		}
		records, err := s.Read(ctx, keys)
		if err != nil {
			return nil, err
		}
		for i, id := range page {
			state, body := records[2*i], records[2*i+1]
			loaded = append(loaded, Stored{Version: state.Version})
			Decode(&loaded[len(loaded)-1].Alert, id, state.Value, body.Value)
		}
	}
	return loaded, nil
}

// Record returns the write that adds an event to an alert's timeline.
func Record(id alerts.ID, event *alerts.Event) store.Write {
	return store.Append(StateKey(id), codec.Encode(event), alerts.TimelineLength)
}

// Timeline reads an alert's events, oldest first.
func Timeline(ctx context.Context, s store.Store, id alerts.ID) ([]alerts.Event, error) {
	entries, err := s.ReadLog(ctx, StateKey(id), 0, -1)
	return codec.DecodeAll[alerts.Event](entries), err
}
