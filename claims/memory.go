package claims

import (
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/store"
)

// sweepFloor spares a small memory from being swept all the time.
const sweepFloor = 1024

// memory holds the claims that this process won or lost, each until its own
// expiry. Nothing is evicted early, whatever else comes in.
type memory struct {
	mu      sync.Mutex
	entries map[string]held
	// untilSweep counts down the entries to be put before the next sweep. Starting
	// it at the number that survived keeps the cost per entry constant.
	untilSweep int
}

type held struct {
	token   store.Version // Absent if another process holds the claim
	expires time.Time
}

// claim decides as a store would.
func (m *memory) claim(key string, token store.Version, window time.Duration) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.entries[key]
	left := time.Until(entry.expires)
	switch {
	case left <= 0:
		m.put(key, token, window)
	case entry.token != token:
		return Result{Left: left}
	}
	return Result{Won: true}
}

// remember notes what the store decided.
func (m *memory) remember(key string, token store.Version, left time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(key, token, left)
}

func (m *memory) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

func (m *memory) put(key string, token store.Version, left time.Duration) {
	now := time.Now()
	if m.untilSweep == 0 {
		m.sweep(now)
	}
	m.untilSweep--
	m.entries[key] = held{token: token, expires: now.Add(max(left, time.Millisecond))}
}

// sweep moves the live entries to a new map, since a map never gives memory back.
func (m *memory) sweep(now time.Time) {
	live := map[string]held{}
	for key, entry := range m.entries {
		if entry.expires.After(now) {
			live[key] = entry
		}
	}
	m.entries, m.untilSweep = live, max(len(live), sweepFloor)
}
