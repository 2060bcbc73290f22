package runner

import (
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

// savedKept is how old a saved backlog may be: the others have long gone on without an older one.
const savedKept = 24 * time.Hour

// saved is a backlog as the replica's own store keeps it, for the next process.
// Its entries are in logs there, under their own keys.
type saved[S codec.Record] struct {
	*backlog[S]
	alone func(S, *codec.Codec)
	at    time.Time
	// logs has one append to each log, with no value.
	logs []store.Write
}

func (s *saved[S]) Fields(c *codec.Codec) {
	codec.Time(c, &s.at)
	s.state.Fields(c)
	s.alone(s.state, c)
	codec.List(c, &s.said, inputFields)
	codec.List(c, &s.logs, func(log *store.Write, c *codec.Codec) {
		codec.Text(c, &log.Kind)
		codec.Text(c, &log.ID)
		codec.Int(c, &log.N)
	})
}

func (l *ledger[S]) savedKind() string { return l.kind.Name + ".backlog" }

// save notes for the disk a backlog and the appends that it has just had.
func (l *ledger[S]) save(name string, b *backlog[S], appends []store.Write) {
	if l.local == nil {
		return
	}
	s := &saved[S]{backlog: b, alone: l.kind.Alone, at: time.Now()}
	for _, write := range b.appends {
		if !slices.ContainsFunc(s.logs, func(log store.Write) bool { return log.Key == write.Key }) {
			s.logs = append(s.logs, store.Write{Key: write.Key, N: write.N})
		}
	}
	l.unsaved = append(append(l.unsaved, appends...), store.Put(store.Key{Kind: l.savedKind(), ID: name}, codec.Encode(s)))
}

// unsave notes for the disk that a backlog is no more.
func (l *ledger[S]) unsave(name string) {
	if l.local == nil {
		return
	}
	for _, key := range append(l.kind.Records(name), store.Key{Kind: l.savedKind(), ID: name}) {
		l.unsaved = append(l.unsaved, store.Delete(key))
	}
}

// writeSaved commits what save and unsave noted. If that fails, memory still has it all.
func (l *ledger[S]) writeSaved() {
	if len(l.unsaved) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), Pulse)
	defer cancel()
	txn := store.NewTxn()
	txn.Writes, l.unsaved = l.unsaved, nil
	if _, err := l.local.Commit(ctx, []store.Txn{txn}); err != nil {
		l.log.Warn("what ran in the outage could not be saved", "error", err)
	}
}

// restore takes on the backlogs of the process before this one.
func (l *ledger[S]) restore() error {
	if l.local == nil {
		return nil
	}
	ctx := context.Background()
	for page, err := range store.Pages(ctx, l.local, l.savedKind()) {
		if err != nil {
			return err
		}
		for _, record := range page {
			if err := l.restoreOne(ctx, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *ledger[S]) restoreOne(ctx context.Context, record store.Record) error {
	s := &saved[S]{backlog: &backlog[S]{state: l.kind.New()}, alone: l.kind.Alone}
	if usable := codec.Decode(record.Value, s) == nil && time.Since(s.at) < savedKept; !usable {
		l.unsave(record.ID)
		return nil
	}
	var appends []store.Write
	for _, log := range s.logs {
		entries, err := l.local.ReadLog(ctx, log.Key, 0, -1)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			appends = append(appends, store.Append(log.Key, entry, int(log.N)))
		}
	}
	l.keep(record.ID, s.backlog, codec.Encode(s.state), appends)
	return nil
}
