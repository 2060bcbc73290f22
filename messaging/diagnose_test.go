package messaging_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestThreeMessagesADayAreHealthy(t *testing.T) {
	w := newWorld(t, 1, time.Minute, 4, nil)
	w.rate = 0
	for key := range 3 {
		w.send(key, 1, "shop", 10)
		w.Holds(8 * time.Hour)
	}
	assert.Equal(t, map[string]float64{"lag_messages": 0, "lag_seconds": 0}, w.Lag())
}

func TestSteadyGrowthAlertsThroughTheSawtoothOfCommits(t *testing.T) {
	w := newWorld(t, 1, 7*time.Second, 4, nil)
	w.rate, w.capacity = 40, 9
	assert.Contains(t, w.Fires(messaging.ConsumerLagging).Description, "kept growing")
	assert.Less(t, w.Lag()["lag_seconds"], 120.0)
	w.Holds(20*time.Minute, messaging.ConsumerLagging)
}

func TestAConsumerThatKeepsCrashingIsStalled(t *testing.T) {
	w := newWorld(t, 1, time.Minute, 4, nil)
	w.script = func(w *world, at time.Duration) {
		w.capacity, w.members = 0, during(at, 2*time.Minute, time.Minute, 0, 1)
	}
	w.Fires(messaging.ConsumerStalled)
	w.Holds(time.Hour, messaging.ConsumerStalled)
}

func TestABlockedPartitionStaysTheCauseAmongQuietOnes(t *testing.T) {
	w := newWorld(t, 1, time.Minute, 4, nil)
	w.rate, w.blocked = 0, 0
	w.script = func(w *world, at time.Duration) {
		if at%(5*time.Minute) == 0 {
			w.send(0, 1, "shop", 10)
			w.send(1, 1, "shop", 10)
		}
	}
	w.Fires(messaging.PartitionBlocked)
	w.Holds(time.Hour, messaging.PartitionBlocked)
}

func TestDeliverySaysWhetherWavesAreAFault(t *testing.T) {
	for delivery, want := range map[string][]string{"push": {messaging.PollingOnly}, "auto": nil, "batch": nil} {
		w := newWorld(t, 1, 15*time.Second, 1, checktest.With{"delivery": delivery})
		for w.poll = 10 * time.Second; w.elapsed() < 10*time.Minute; {
			w.Run()
		}
		assert.Equal(t, want, w.Firing(), delivery)
	}
}

func TestAHotPartitionStandsInForAKeyThatCannotBeRead(t *testing.T) {
	w := newWorld(t, 1, 15*time.Second, 4, nil)
	w.Holds(10 * time.Minute)
	w.hotShare = 0.8
	assert.Contains(t, w.Fires(messaging.HotKey).Description, `Partition "0"`)
}

func TestAVersionThatComesLateIsNoGap(t *testing.T) {
	w := newWorld(t, 1, 15*time.Second, 1, everything)
	w.rate = 0
	w.send(1, 1, "shop", 10)
	w.send(1, 2, "shop", 10)
	w.Run()
	w.send(1, -1, "shop", 10)
	w.Holds(90*time.Second, messaging.VersionRegressed)
}

func TestMessagesBeyondTheSampleAreNoGap(t *testing.T) {
	w := newWorld(t, 1, 15*time.Second, 1, checktest.Merge(everything, checktest.With{"sample": 20}))
	w.Holds(time.Hour)
}

func TestUnknownLagIsNotMeasured(t *testing.T) {
	w := newWorld(t, 1, 15*time.Second, 4, nil)
	w.capacity, w.undated = 0, true
	w.Run()
	assert.Positive(t, w.Lag()["lag_messages"])
	assert.NotContains(t, w.Lag(), "lag_seconds")
	w.unreadable = true
	w.Run()
	assert.Empty(t, w.Last.Measurements)
}

func largestSnapshot(at time.Time) messaging.Snapshot {
	snapshot := messaging.Snapshot{At: at}
	for q := range messaging.MaxGroups {
		queue := messaging.Queue{Name: fmt.Sprint(strings.Repeat("topic", 8), q), Sample: &messaging.Sample{}}
		group := messaging.Group{Name: strings.Repeat("group", 8), ExpiryMoves: true, Lifetime: time.Hour}
		for number := range messaging.MaxPartitions / messaging.MaxGroups {
			group.Partitions = append(group.Partitions, messaging.Partition{Number: number, Backlog: messaging.Counted(1 << 30), Position: "1", Oldest: at})
			queue.Arrivals = append(queue.Arrivals, messaging.Counted(1<<40))
			queue.Sample.Messages = append(queue.Sample.Messages, messaging.Message{Key: fmt.Sprint(at, number), Version: messaging.Counted(1 << 40)})
		}
		queue.Groups = []messaging.Group{group}
		snapshot.Queues = append(snapshot.Queues, queue)
	}
	return snapshot
}

func TestTheLargestCheckFitsItsStateAndIsRepeatable(t *testing.T) {
	settings := messaging.Defaults()
	settings.Key = "key"
	var state []byte
	for run := range 8 {
		snapshot := largestSnapshot(time.Unix(1.8e9+int64(run)*60, 0))
		result := messaging.Diagnose(settings, state, snapshot)
		require.Equal(t, result, messaging.Diagnose(settings, state, snapshot))
		require.Less(t, len(result.State), 1<<20)
		require.LessOrEqual(t, len(result.Findings), 5*messaging.MaxGroups)
		state = result.State
	}
}

func TestAKeyIsFoundInsideJSON(t *testing.T) {
	settings := messaging.Settings{Key: "body.order.id", Version: "body.v", Sender: "header.x.app"}
	var message messaging.Message
	settings.Identify(&message, func(part string) []byte {
		return map[string][]byte{"body": []byte(`{"order": {"id": "é1"}, "v": 9007199254740993}`), "header.x.app": []byte("shop")}[part]
	})
	assert.Equal(t, messaging.Message{Key: "é1", Version: messaging.Counted(9007199254740993), Sender: "shop"}, message)
}

func FuzzPatternAgreesWithItsRegexp(f *testing.F) {
	for _, seed := range [][2]string{{"a*a", "a"}, {"*", ""}, {"or.*-eu", "or.1-eu"}, {"a*b*c", "acbc"}, {"a", "ab"}, {"a.c", "abc"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		expression, err := regexp.Compile("(?s)" + messaging.Pattern(pattern).Regexp())
		if err != nil || strings.ContainsRune(pattern, '\uFFFD') {
			t.Skip("not text")
		}
		assert.Equal(t, expression.MatchString(name), messaging.Pattern(pattern).Match(name))
	})
}
