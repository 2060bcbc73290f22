package delivery

import (
	"encoding/binary"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

const kindBurst = "burst"

// Bursting counts an alert towards a notifier's burst for its name, and reports
// whether it is past it. The count is in the store, so it holds for all replicas.
func Bursting(tx *store.Tx, now time.Time, notifier *rules.Notifier, name string) bool {
	key := store.Key{Kind: kindBurst, ID: notifier.Name + "\x00" + name}
	var recent []byte
	for times := tx.Get(key).Value; len(times) >= 8; times = times[8:] {
		if now.Sub(time.UnixMilli(int64(binary.BigEndian.Uint64(times)))) < alerts.BurstWindow {
			recent = append(recent, times[:8]...)
		}
	}
	if len(recent)/8 >= notifier.Burst {
		return true
	}
	recent = binary.BigEndian.AppendUint64(recent, uint64(now.UnixMilli()))
	tx.Write(store.Put(key, recent), store.Schedule(kindBurst, key.ID, now.Add(2*alerts.BurstWindow)))
	return false
}
