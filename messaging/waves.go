package messaging

import (
	"fmt"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
)

const (
	// Five glances always hold two gaps in a row between the waves of a 10 s poll.
	glanceGap  = 1250 * time.Millisecond
	maxGlances = 5
	// neglect is how long messages lie untouched before that counts as a wave.
	neglect = 2 * glanceGap
	// wavesToFire waves make the finding. It ends when promptsToClear messages in
	// a row are picked up at once, or when no wave has come for wavesLinger.
	wavesToFire    = 3
	promptsToClear = 2
	wavesLinger    = 15 * time.Minute
	// promptsToLearn prompt pickups in a row show a consumer that is pushed to.
	promptsToLearn = 6
	// pileUp messages behind one that does not go are more than a handler that keeps up lets gather.
	pileUp = 5
)

// waves finds a consumer that leaves messages lying and then takes them all, again and again.
type waves struct {
	last sighting
	// lying is since when the present messages have lain untouched, and lay is how many they were then.
	lying time.Time
	lay   int64
	// quick says that a message has been seen to come and go between two glances.
	quick bool
	// left is when messages were last seen neglected, until they are all gone,
	// and arrived is the group's count of that time.
	left    time.Time
	arrived Count
	// count waves were seen, the latest at lastWave. No message waited longer than longest.
	count    int
	lastWave time.Time
	longest  time.Duration
	prompts  int
	pushed   bool
	// began is when the group was first seen, and zero once a pickup was prompt.
	began time.Time
	// quiet counts the looks in a row that found no traffic.
	quiet int
}

type sighting struct {
	at, oldest       time.Time
	position, newest uint32
	waiting          bool
}

// watch takes in a look, and reports whether another would tell more.
func (m *memory) watch(settings Settings, snapshot Snapshot) (again bool) {
	if settings.Delivery == DeliveryBatch {
		return false
	}
	for i := range snapshot.Queues {
		queue := &snapshot.Queues[i]
		for j := range queue.Groups {
			group := &queue.Groups[j]
			if group.Pickup != nil && !group.Paused && len(group.Partitions) == 1 && group.Partitions[0].Backlog.Known {
				again = entry(m.groups, groupKey(queue, group)).waves.observe(snapshot.At, group, settings.AllowedLag) || again
			}
		}
	}
	return again
}

func (w *waves) observe(now time.Time, group *Group, allowed int64) (again bool) {
	partition, before := group.Partitions[0], w.last
	w.last = sighting{
		at: now, oldest: partition.Oldest, waiting: partition.waits(allowed),
		position: digest(partition.Position), newest: digest(group.Pickup.Newest),
	}
	if before.at.IsZero() {
		w.began = now
	}
	if w.quiet++; w.last.waiting || w.last.newest != before.newest {
		w.quiet = 0
	}
	if now.Sub(w.lastWave) > wavesLinger {
		w.count = 0
	}
	if !w.last.waiting || w.last.position != before.position {
		w.noteDrained(group)
	}
	switch {
	case !w.last.waiting || group.Pickup.Busy:
		w.lying = time.Time{}
	case w.lying.IsZero() || w.last.position != before.position:
		w.lying, w.lay = now, partition.Backlog.N
	case now.Sub(w.lying) < neglect:
	case w.mayBeSlowHandler(group):
		w.prompts = 0
	default:
		w.noteNeglect(group)
		return false
	}
	w.quick = w.quick || w.last.showsQuickHandler(before)
	if w.last.showsPromptPickup(before) {
		w.notePrompt()
		return false
	}
	return w.quiet < 2 && (!group.Pickup.Busy || w.last.position != before.position)
}

// mayBeSlowHandler reports whether a handler that takes its time explains the messages that lie.
func (w *waves) mayBeSlowHandler(group *Group) bool {
	backlog := group.Partitions[0].Backlog.N
	return group.Pickup.Blind && !w.quick && (backlog < pileUp || backlog <= w.lay)
}

// noteDrained counts a wave once everything that lay neglected is gone, and not by expiry.
func (w *waves) noteDrained(group *Group) {
	// Counts are free of the sender's clock. Of times, an ObjectId has only the second.
	allNew := w.last.oldest.After(w.left.Add(-time.Second))
	if group.Arrived.Known && w.arrived.Known {
		allNew = group.Partitions[0].Backlog.N <= group.Arrived.N-w.arrived.N
	}
	if w.left.IsZero() || w.last.waiting && !allNew {
		return
	}
	if group.Lost == 0 && (group.Lifetime == 0 || w.longest < group.Lifetime/2) {
		w.count, w.lastWave = w.count+1, w.last.at
	}
	w.left = time.Time{}
}

func (w *waves) noteNeglect(group *Group) {
	if w.left.Before(w.lying) {
		// Older messages outlived a move, so the consumer is slow and not asleep.
		if !w.left.IsZero() {
			w.count = 0
		}
		w.longest = 0
	}
	w.left, w.arrived, w.prompts = w.last.at, group.Arrived, 0
	w.longest = max(w.longest, w.last.at.Sub(w.lying))
	if !w.last.oldest.IsZero() {
		w.longest = max(w.longest, w.last.at.Sub(w.last.oldest))
	}
}

func (w *waves) notePrompt() {
	w.prompts++
	w.pushed = w.pushed || w.prompts >= promptsToLearn
	if w.prompts >= promptsToClear {
		w.count, w.began = 0, time.Time{}
	}
}

// showsPromptPickup reports whether messages came and were taken between two close looks.
func (s sighting) showsPromptPickup(before sighting) bool {
	young := !before.waiting || before.at.Sub(before.oldest) < neglect
	taken := !s.waiting || before.waiting && s.position != before.position
	return s.at.Sub(before.at) <= 2*neglect && s.newest != before.newest && young && taken
}

func (s sighting) showsQuickHandler(before sighting) bool {
	return s.at.Sub(before.at) < neglect && s.newest != before.newest && !s.waiting && !before.waiting
}

// judge cannot tell a fallback poll from a batch consumer by the waves alone. It
// takes a setting, or having seen the same group pick messages up at once.
func (w *waves) judge(g groupRun, push bool) {
	switch {
	case w.count >= wavesToFire && (push || w.pushed):
		g.report(PollingOnly, fmt.Sprintf("%d times in a row, messages lay untouched and then all went. The last of those waited at least %s.",
			w.count, span(w.longest)))
	case w.count >= wavesToFire, !g.complete(), g.now.Sub(w.began) < wavesLinger:
		g.unsure(PollingOnly)
	}
}

func (w *waves) fields(c *codec.Codec) {
	for _, instant := range []*time.Time{&w.last.at, &w.last.oldest, &w.lying, &w.left, &w.lastWave, &w.began} {
		codec.Time(c, instant)
	}
	for _, number := range []*int{&w.count, &w.prompts, &w.quiet} {
		codec.Int(c, number)
	}
	w.arrived.fields(c)
	codec.Int(c, &w.last.position)
	codec.Int(c, &w.last.newest)
	codec.Int(c, &w.longest)
	codec.Int(c, &w.lay)
	codec.Bool(c, &w.quick)
	codec.Bool(c, &w.last.waiting)
	codec.Bool(c, &w.pushed)
}
