package heartbeats

import (
	"slices"
	"sync"
)

// maxKept is how many pings of one heartbeat wait for the store.
const maxKept = 16

// keptPings holds the pings that the store could not take.
type keptPings struct {
	mu     sync.Mutex
	byName map[string][]change
}

// add makes room by dropping the oldest ping that is not the last success, failure
// or start, which are all that the state depends on.
func (k *keptPings) add(c change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byName == nil {
		k.byName = map[string][]change{}
	}
	list := k.byName[c.name]
	list = append(list, c)
	slices.SortFunc(list, func(a, b change) int { return a.ping.At.Compare(b.ping.At) })
	for i := 0; len(list) > maxKept; i++ {
		signal := list[i].ping.Signal
		if signal == Log || slices.ContainsFunc(list[i+1:], func(newer change) bool { return newer.ping.Signal == signal }) {
			list = slices.Delete(list, i, i+1)
		}
	}
	k.byName[c.name] = list
}

// all returns the pings, those of each heartbeat in order.
func (k *keptPings) all() (pings []change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, list := range k.byName {
		pings = append(pings, list...)
	}
	return pings
}

func (k *keptPings) remove(written []change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range written {
		k.byName[c.name] = slices.DeleteFunc(k.byName[c.name], func(kept change) bool { return kept == c })
		if len(k.byName[c.name]) == 0 {
			delete(k.byName, c.name)
		}
	}
}
