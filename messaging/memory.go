package messaging

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/belfry-alerts/belfry/internal/codec"
)

const (
	maxState = 1 << 20
	// stateFormat seeds the checksum, so that a state of another layout reads as damaged.
	stateFormat = 2
)

// memory is what one run hands to the next.
type memory struct {
	at          time.Time
	groups      map[string]*groupMemory
	queues      map[string]*queueMemory
	deadLetters map[string]int64
	marks       map[string]string
}

type groupMemory struct {
	progress progress
	trend    trend
	waves    waves
}

type queueMemory struct {
	layout  layout
	order   order
	hotspot hotspot
}

// recall reads a state. One that is missing or damaged gives an empty memory.
func recall(state []byte) *memory {
	var m memory
	body := len(state) - crc32.Size
	if body < 0 || binary.BigEndian.Uint32(state[body:]) != checksum(state[:body]) || codec.Decode(state[:body], &m) != nil {
		return &memory{groups: map[string]*groupMemory{}, queues: map[string]*queueMemory{}}
	}
	return &m
}

func (m *memory) encode() []byte {
	state := codec.Encode(m)
	return binary.BigEndian.AppendUint32(state, checksum(state))
}

func checksum(data []byte) uint32 { return crc32.Update(stateFormat, crc32.IEEETable, data) }

// interval is the time since the last run, 0 if there was none.
func (m *memory) interval(now time.Time) time.Duration {
	if m.at.IsZero() {
		return 0
	}
	return now.Sub(m.at)
}

func groupKey(queue *Queue, group *Group) string { return queue.Name + "\x00" + group.Name }

// entry returns the value under key, which it adds if need be.
func entry[T any](in map[string]*T, key string) *T {
	if in[key] == nil {
		in[key] = new(T)
	}
	return in[key]
}

// digest stands in for a text that is only ever compared. It is never 0.
func digest(text string) uint32 { return max(uint32(xxhash.Sum64String(text)), 1) }

func (m *memory) Fields(c *codec.Codec) {
	codec.Time(c, &m.at)
	mapField(c, &m.marks, codec.Text[string])
	mapField(c, &m.deadLetters, codec.Int[int64])
	mapField(c, &m.groups, pointed(func(g *groupMemory, c *codec.Codec) {
		g.progress.fields(c)
		g.trend.fields(c)
		g.waves.fields(c)
	}))
	mapField(c, &m.queues, pointed(func(q *queueMemory, c *codec.Codec) {
		q.layout.fields(c)
		q.order.fields(c)
		q.hotspot.fields(c)
	}))
}

func mapField[T any](c *codec.Codec, field *map[string]T, each func(*codec.Codec, *T)) {
	keys := slices.Sorted(maps.Keys(*field))
	if codec.Texts(c, &keys); c.Reading() {
		*field = make(map[string]T, len(keys))
	}
	for _, key := range keys {
		value := (*field)[key]
		each(c, &value)
		(*field)[key] = value
	}
}

func pointed[T any](each func(*T, *codec.Codec)) func(*codec.Codec, **T) {
	return func(c *codec.Codec, field **T) {
		if *field == nil {
			*field = new(T)
		}
		each(*field, c)
	}
}

func (n *Count) fields(c *codec.Codec) {
	codec.Int(c, &n.N)
	codec.Bool(c, &n.Known)
}
