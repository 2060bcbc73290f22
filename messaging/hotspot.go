package messaging

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
)

const (
	// A window closes once it has hotMessages and has lasted hotWindow, or after hotPatience.
	hotMessages = 100
	hotWindow   = time.Minute
	hotPatience = 15 * time.Minute
	hotLeaders  = 4
)

// hotspot finds the key or partition that carries most of the traffic, two windows in a row.
type hotspot struct {
	opened  time.Time
	total   int64
	leaders map[string]int64

	// hot led the last windows, streak of them, the latest with percent of the traffic.
	hot     string
	streak  int
	percent int64
	// proven says that a window without a hot spot has been seen.
	proven bool
}

func trafficByKey(sample *Sample) map[string]int64 {
	traffic := map[string]int64{}
	for _, message := range sample.Messages {
		if message.Key != "" {
			traffic[message.Key]++
		}
	}
	return traffic
}

func (h *hotspot) judge(now time.Time, about subject, noun string, traffic map[string]int64) {
	if h.opened.IsZero() {
		h.opened, h.leaders = now, map[string]int64{}
	}
	for name, n := range traffic {
		// The digest keeps long keys with one beginning apart.
		if short := clip(name); short != name {
			name = fmt.Sprintf("%s… (%x)", short, digest(name))
		}
		h.leaders[name] += n
		h.total += n
	}
	ranked := slices.SortedFunc(maps.Keys(h.leaders), func(a, b string) int {
		return cmp.Or(cmp.Compare(h.leaders[b], h.leaders[a]), cmp.Compare(a, b))
	})
	for _, name := range ranked[min(len(ranked), hotLeaders):] {
		delete(h.leaders, name)
	}
	if open := now.Sub(h.opened); h.total >= hotMessages && open >= hotWindow-time.Second || open >= hotPatience {
		h.close(now, ranked)
	}
	switch {
	case h.streak >= 2:
		about.report(HotKey, fmt.Sprintf("%s %q carries %d%% of the messages.", noun, h.hot, h.percent))
	case !h.proven:
		about.unsure(HotKey)
	}
}

func (h *hotspot) close(now time.Time, ranked []string) {
	var first, second int64
	if len(ranked) > 0 {
		first = h.leaders[ranked[0]]
	}
	if len(ranked) > 1 {
		second = h.leaders[ranked[1]]
	}
	// Among two or three, one has more than half by chance: it must be far ahead as well.
	switch {
	case h.total < hotMessages || first*2 <= h.total || first < 3*second:
		h.hot, h.streak, h.proven = "", 0, true
	case h.hot == ranked[0]:
		h.streak, h.percent = h.streak+1, first*100/h.total
	default:
		h.hot, h.streak, h.proven = ranked[0], 1, h.proven || h.hot != ""
	}
	h.opened, h.total, h.leaders = now, 0, map[string]int64{}
}

func (h *hotspot) fields(c *codec.Codec) {
	codec.Time(c, &h.opened)
	codec.Int(c, &h.total)
	mapField(c, &h.leaders, codec.Int[int64])
	codec.Text(c, &h.hot)
	codec.Int(c, &h.streak)
	codec.Int(c, &h.percent)
	codec.Bool(c, &h.proven)
}
