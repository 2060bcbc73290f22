package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

const (
	loadKeys     = 200
	loadInterval = 100 * time.Millisecond
	// A post, or a sleep of this process, that is this late shows that the machine itself has stalled.
	stallAfter = 700 * time.Millisecond
	// forgottenAfter is how long, once Redis is back, a sender waits for a message that it may have forgotten.
	forgottenAfter = 6 * time.Second
)

// word is what can be said of an alert: that one of its episodes fires, or is resolved.
type word struct {
	episode int
	status  string
}

// telling is the fate of one word.
type telling struct {
	key                 int
	posted, lastHeard   time.Time
	heard               int
	optional, forgotten bool
}

// load fires and resolves a bounded set of alerts at a steady pace, and keeps the books.
// Each episode is posted to one replica, repeated to the next, and resolved on the third.
type load struct {
	*rig
	*faultLog
	replicas []*replica
	idle     chan int
	stop     chan struct{}
	workers  sync.WaitGroup

	mu       sync.Mutex
	episodes int
	words    map[word]*telling
	// said is the sender's last word about each key, and heard is the receiver's.
	said, heard [loadKeys]word
}

func startLoad(r *rig, faults *faultLog, replicas []*replica) *load {
	l := &load{rig: r, faultLog: faults, replicas: replicas, idle: make(chan int, loadKeys), stop: make(chan struct{}), words: map[word]*telling{}}
	for key := range loadKeys {
		l.idle <- key
	}
	r.hook.OnAccept(l.hear)
	l.workers.Go(l.pace)
	r.Cleanup(l.workers.Wait)
	return l
}

func (l *load) pace() {
	for began := time.Now(); ; began = time.Now() {
		select {
		case <-l.stop:
			return
		case <-l.Context().Done():
			return
		case <-time.After(loadInterval):
			l.noteStall(began)
		}
		select {
		case key := <-l.idle:
			l.workers.Go(func() { l.cycle(key) })
		default:
		}
	}
}

// finish lets the episodes under way end.
func (l *load) finish() {
	close(l.stop)
	l.workers.Wait()
}

// cycle takes a key through an episode. If Redis forgot that one, the sender
// clears up with a resolve, which may or may not be news, and starts again.
func (l *load) cycle(key int) {
	l.awaitTrueLastWord(key)
	for !l.episode(key) && l.Context().Err() == nil {
		n := l.nextEpisode()
		l.tell(&telling{key: key, optional: true}, word{n, resolved}, 3*n)
	}
	l.idle <- key
}

func (l *load) nextEpisode() (n int) {
	l.locked(func() { l.episodes++; n = l.episodes })
	return n
}

func (l *load) episode(key int) (done bool) {
	n, began := l.nextEpisode(), time.Now()
	if !l.awaitHeard(l.tell(&telling{key: key}, word{n, firing}, 3*n, 3*n+1), began) {
		return false
	}
	time.Sleep(time.Duration(n%10) * 100 * time.Millisecond)
	return l.awaitHeard(l.tell(&telling{key: key}, word{n, resolved}, 3*n+2), began)
}

// tell posts a word under each version.
func (l *load) tell(t *telling, w word, versions ...int) *telling {
	t.posted = time.Now()
	l.locked(func() { l.words[w], l.said[t.key] = t, w })
	for _, version := range versions {
		l.deliver(w.episode+version, alert{
			Name: "Load", Labels: map[string]string{"key": strconv.Itoa(t.key)}, Summary: strconv.Itoa(w.episode), Status: w.status, Version: version,
		})
	}
	return t
}

// awaitHeard reports false if a word went missing because Redis lost data since its
// episode began, which no promise covers.
func (l *load) awaitHeard(t *telling, began time.Time) bool {
	for accepted := time.Now(); time.Since(accepted) < belfrytest.Patience && l.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
		var heard bool
		if l.locked(func() { heard = t.heard > 0 }); heard {
			return true
		}
		if since := time.Now().Add(-forgottenAfter); accepted.Before(since) && l.excuses(forgets, began, accepted) && !l.excuses(forgets, since, time.Now()) {
			l.locked(func() { t.forgotten = true })
			return false
		}
	}
	return true // the books show it as lost
}

// deliver tries the replicas in turn until one accepts, as a load balancer does.
func (l *load) deliver(first int, a alert) {
	for try := first; l.Context().Err() == nil; try++ {
		began := time.Now()
		reply, err := l.replicas[try%len(l.replicas)].Try(http.MethodPost, "/v1/alerts", a)
		if err == nil && reply.Status == http.StatusOK {
			l.noteStall(began)
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (l *load) hear(m message) {
	if m.Name() != "Load" {
		return
	}
	episode, _ := strconv.Atoi(m.CommonAnnotations["summary"])
	w := word{episode, m.Status}
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.words[w]
	if t == nil {
		l.Errorf("the receiver heard what nobody said: %s", m.Body)
		return
	}
	t.heard++
	t.lastHeard, l.heard[t.key] = m.At, w
}

// awaitTrueLastWord gives a correction time to arrive.
func (l *load) awaitTrueLastWord(key int) {
	var said, heard word
	for began := time.Now(); l.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
		if l.locked(func() { said, heard = l.said[key], l.heard[key] }); said.status == heard.status {
			return
		}
		if time.Since(began) > belfrytest.Patience {
			l.Errorf("the last word about key %d is %v, but the truth is %v\n%s", key, heard, said, l.story(key))
			return
		}
	}
}

func (l *load) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// story tells what the receiver heard last about a key, and Belfry's own account of that alert.
func (l *load) story(key int) string {
	told := slices.DeleteFunc(l.hook.Messages("Load"), func(m message) bool { return m.CommonLabels["key"] != strconv.Itoa(key) })
	if len(told) == 0 {
		return "  nothing was heard of it"
	}
	why, _ := l.replicas[0].Try(http.MethodGet, "/v1/alerts/"+told[0].Alerts[0].Fingerprint, nil)
	return strings.Join(each(told[max(0, len(told)-8):], describe), "") + "  " + why.Body
}
