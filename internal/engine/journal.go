package engine

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

const (
	kindJournal = "journal"
	// journalLength bounds one alert's journal, however long it flaps in an outage.
	journalLength = 16
)

func journalKey(id alerts.ID) store.Key { return store.Key{Kind: kindJournal, ID: string(id)} }

// pages is what a replica accepted about one alert while the main store was away, oldest first.
type pages []alerts.Input

func (p *pages) Fields(c *codec.Codec) {
	codec.List(c, (*[]alerts.Input)(p), (*alerts.Input).Fields)
}

func decodePages(record store.Record) (p pages) {
	if codec.Decode(record.Value, &p) != nil {
		return nil
	}
	return p
}

// journal adds an input, with its time and who was told, to a spare store's transaction.
func journal(tx *store.Tx, in *alerts.Input, out *alerts.Outcome, now time.Time) {
	page := *in
	page.At = now
	for _, notice := range out.Notices {
		page.Heard = append(page.Heard, notice.To)
	}
	if in.Kind == alerts.Said || in.Kind == alerts.Replay {
		page.Heard = nil // what these send is not news of the alert
	}
	key := journalKey(in.ID)
	p := decodePages(tx.Get(key))
	if out.Fate != alerts.FateLate && (in.Kind != alerts.Tick || len(page.Heard) > 0) {
		p = p.add(page)
	}
	// Even an empty journal is kept, as the sign that the spare holds a state to clear away.
	tx.Write(store.Put(key, codec.Encode(&p)))
}

func (p pages) add(page alerts.Input) pages {
	if n := len(p) - 1; n >= 0 && len(p[n].Heard) == 0 && len(page.Heard) == 0 && supersedes(&page, &p[n]) {
		p = p[:n]
	}
	p = append(p, page)
	for i := 1; len(p) > journalLength && i < len(p); i++ {
		if later := slices.IndexFunc(p[i+1:], func(in alerts.Input) bool { return supersedes(&in, &p[i]) }); later >= 0 {
			heir := &p[i+1+later]
			for _, to := range p[i].Heard {
				if !slices.Contains(heir.Heard, to) {
					heir.Heard = append(heir.Heard, to)
				}
			}
			p = slices.Delete(p, i, i+1)
		}
	}
	return p
}

func supersedes(newer, older *alerts.Input) bool {
	return newer.Kind == older.Kind && newer.To == older.To && newer.Version >= older.Version
}
