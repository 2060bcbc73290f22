package runner

import (
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

const (
	// lookEvery is how soon a replica learns that another has come or gone.
	lookEvery = 2 * Pulse
	// absentKept is how long a replica that has gone quiet may still be about to
	// report what it did in an outage, as far as a newcomer is concerned.
	absentKept = time.Minute
)

// roster is who shares the work. It only spares replicas from all trying the same
// claims: when it is wrong, a window starts a little late or a claim is lost.
type roster struct {
	store store.Store
	key   store.Key
	me    string

	lookedAt time.Time
	// others holds the hashes of the other replicas that are present.
	others atomic.Pointer[[]uint64]
}

type member struct {
	name  string
	until time.Time
}

type members []member

func (m *members) Fields(c *codec.Codec) {
	codec.List(c, (*[]member)(m), func(m *member, c *codec.Codec) {
		codec.Text(c, &m.name)
		codec.Time(c, &m.until)
	})
}

// attend keeps this replica on the roster. It reports whether it has just found itself alone there.
func (r *roster) attend(ctx context.Context) (alone bool, err error) {
	if time.Since(r.lookedAt) < lookEvery {
		return false, nil
	}
	var present []uint64
	err = r.update(ctx, func(others members, until, now time.Time) (members, bool) {
		alone, present = len(others) == 0, nil
		for _, m := range others {
			if m.until.After(now) {
				present = append(present, xxhash.Sum64String(m.name))
			}
		}
		others = slices.DeleteFunc(others, func(m member) bool { return now.Sub(m.until) > absentKept })
		return append(others, member{r.me, now.Add(Lease)}), until.Sub(now) < Lease/2
	})
	if err != nil {
		return false, err
	}
	r.lookedAt = time.Now()
	r.others.Store(&present)
	return alone, nil
}

func (r *roster) leave(ctx context.Context) error {
	if r.others.Load() == nil {
		return nil
	}
	return r.update(ctx, func(others members, _, _ time.Time) (members, bool) { return others, true })
}

// update gives change the other members, and until when this replica is one.
func (r *roster) update(ctx context.Context, change func(others members, until, now time.Time) (_ members, write bool)) error {
	return store.UpdateOne(ctx, r.store, []store.Key{r.key}, func(tx *store.Tx) {
		var all members
		var until time.Time
		if codec.Decode(tx.Get(r.key).Value, &all) != nil {
			all = nil
		}
		if i := slices.IndexFunc(all, func(m member) bool { return m.name == r.me }); i >= 0 {
			until = all[i].until
			all = slices.Delete(all, i, i+1)
		}
		if all, write := change(all, until, r.store.Now()); write {
			tx.Write(store.Put(r.key, codec.Encode(&all)))
			tx.Lazy()
		}
	})
}

// share splits names by rendezvous hashing, so that few of them move when a replica comes or goes.
func (r *roster) share(names []string, round uint64) (mine, rest []string) {
	others := r.others.Load()
	if others == nil || len(*others) == 0 {
		return names, nil
	}
	me := xxhash.Sum64String(r.me)
	for _, name := range names {
		work := xxhash.Sum64String(name) + round
		if slices.ContainsFunc(*others, func(other uint64) bool { return weight(other, work) > weight(me, work) }) {
			rest = append(rest, name)
		} else {
			mine = append(mine, name)
		}
	}
	return mine, rest
}

func weight(replica, work uint64) uint64 {
	var pair [16]byte
	binary.LittleEndian.PutUint64(pair[:8], replica)
	binary.LittleEndian.PutUint64(pair[8:], work)
	return xxhash.Sum64(pair[:])
}
