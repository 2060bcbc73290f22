package heartbeats

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

// backup is missed 90 s after its last ping.
var backup = rules.Heartbeat{
	Name: "backup", Every: time.Minute, Grace: 30 * time.Second,
	Raises: rules.Raises{Labels: labels.FromMap(map[string]string{"team": "data"}), Priority: plugins.P0},
}

const second = time.Second

func TestOneThatIsNeverPingedAlertsOnceAcrossReplicas(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a, b, _ := r.start(backup), r.start(backup), r.start(backup)
		assert.Equal(t, StatusNew, a.detail().Status)
		r.after(89 * second)
		assert.Equal(t, StatusLate, a.detail().Status)
		r.after(2*second, "firing Missed")
		assert.Equal(t, `{alertname="HeartbeatMissed", heartbeat="backup", team="data"}`, r.last.Labels.String())
		assert.Equal(t, plugins.P0, r.last.Priority)
		assert.Contains(t, b.detail().Problem, "it has never been pinged")
		r.after(2 * reviewEvery)
		b.ping(Success)
		r.after(89*second, "resolved Missed")
		r.after(2*second, "firing Missed")
	})
}

func TestAFailureCarriesTheTailOfItsOutput(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a, b := r.start(backup), r.start(backup)
		a.ping(Start)
		r.after(7 * second)
		assert.Equal(t, StatusRunning, b.detail().Status)
		body := strings.Repeat("é", MaxBody) + "\xff password hunter2 refused"
		require.NoError(t, b.Ping(t.Context(), "backup", Ping{Signal: Fail, ExitCode: 3, Body: body}))
		r.after(0, "firing Failed")
		assert.Equal(t, "backup failed at 2000-01-01 00:00:07 UTC with exit code 3", r.last.Summary)
		assert.True(t, strings.HasSuffix(r.last.Description, "é\uFFFD password *** refused"))
		assert.LessOrEqual(t, len(r.last.Description), MaxBody)
		assert.Equal(t, 7.0, a.detail().History[0].RunSeconds)
		r.after(7 * second)
		a.ping(Success)
		r.after(14*second, "resolved Failed")

		list, err := b.List(t.Context())
		require.NoError(t, err)
		shown, err := json.Marshal(list)
		require.NoError(t, err)
		assert.JSONEq(t, `[{"name": "backup", "labels": {"team": "data"}, "schedule": "every 1m", "timezone": "UTC",
			"grace_seconds": 30, "status": "up", "last_ping": "2000-01-01T00:00:14Z", "last_success": "2000-01-01T00:00:14Z",
			"expected": "2000-01-01T00:01:14Z", "deadline": "2000-01-01T00:01:44Z", "last_run_seconds": 7, "uptime": 0.75}]`, string(shown))
	})
}

func TestBadPingsAreRefusedAndHistoryIsBounded(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a := r.start(backup)
		assert.ErrorIs(t, a.Ping(t.Context(), "other", Ping{Signal: Success}), ErrUnknown)
		assert.ErrorIs(t, a.Ping(t.Context(), "backup", Ping{}), ErrBadPing)
		assert.ErrorIs(t, a.Ping(t.Context(), "backup", Ping{Signal: Start, RunID: strings.Repeat("x", 65)}), ErrBadPing)
		a.ping(slices.Repeat([]Signal{Log}, 2*maxHistory)...)
		assert.Len(t, a.detail().History, maxHistory)
		r.after(91*second, "firing Missed")
	})
}

func TestDeadlinesWaitForThePingsThatOtherReplicasKept(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a, b := r.start(backup), r.start(backup)
		a.link.storeAway.Store(true)
		b.link.storeAway.Store(true)
		r.after(5 * time.Minute)
		b.ping(Success)
		b.ping(slices.Repeat([]Signal{Log}, 5*maxKept)...)
		a.link.storeAway.Store(false)
		r.after(5 * second)
		b.link.storeAway.Store(false)
		r.after(84 * second)
		assert.Len(t, a.detail().History, maxKept)
		r.after(3*second, "firing Missed")
	})
}

func TestPingsOfAnOutageOutlastARestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		other := r.start(backup)
		r.folder = embedded.InMemory()
		t.Cleanup(func() { assert.NoError(t, r.folder.Close()) })
		a := r.start(backup)
		other.link.storeAway.Store(true)
		a.link.storeAway.Store(true)
		r.after(70 * second)
		a.ping(Success)
		a.stop()
		a = r.start(backup)
		other.link.storeAway.Store(false)
		r.after(60 * second)
		assert.Len(t, other.detail().History, 1)
		a.stop()
		assert.Empty(t, r.start(backup).kept.all())
	})
}

func TestAMissDuringAnOutageIsToldSoonAfterIt(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, r *rig) {
		a := r.start(backup)
		a.link.storeAway.Store(true)
		r.after(5 * time.Minute)
		a.link.storeAway.Store(false)
		r.after(settleTime+2*second, "firing Missed")
	})
}

func TestAFailureIsRaisedAtOnceInAnOutageAndNotAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a := r.start(backup)
		a.link.storeAway.Store(true)
		a.ping(Fail)
		r.after(0, "firing Failed")
		r.after(5 * second)
		a.link.storeAway.Store(false)
		r.after(20 * second)
		assert.Equal(t, StatusFailed, a.detail().Status)

		a.link.storeAway.Store(true)
		a.ping(Success)
		r.after(5 * second)
		a.link.storeAway.Store(false)
		r.after(2*second, "resolved Failed")
	})
}

func TestAFailureThatWasNeverRecordedStillResolves(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, r *rig) {
		a, b := r.start(backup), r.start(backup)
		a.link.storeAway.Store(true)
		a.ping(Fail)
		a.stop()
		r.after(second, "firing Failed")
		b.ping(Success)
		r.after(0, "resolved Failed")
	})
}

func TestPingsThatAreWrittenLateDoNotUndoNewerOnes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a, b := r.start(backup), r.start(backup)
		a.link.storeAway.Store(true)
		a.link.engineAway.Store(true)
		a.ping(Start)
		require.ErrorIs(t, a.Ping(t.Context(), "backup", Ping{Signal: Fail}), errAway)
		r.after(second)
		b.ping(Success)
		a.link.engineAway.Store(false)
		a.link.storeAway.Store(false)
		r.after(time.Minute-second, "firing Failed", "resolved Failed")
		assert.Equal(t, StatusUp, a.detail().Status)
		assert.Equal(t, Success, a.detail().History[0].Signal)
	})
}

func TestAPingWhoseReplyIsLostCountsOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a := r.start(backup)
		a.link.repliesLost.Store(true)
		a.ping(Fail)
		r.after(3*second, "firing Failed")
		a.link.repliesLost.Store(false)
		r.after(30 * second)
		assert.Len(t, a.detail().History, 1)
	})
}

func TestNewsSurvivesAReplicaThatDiesBeforeSayingIt(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, r *rig) {
		r.start(backup)
		dieAfter := func(signals ...Signal) {
			doomed := r.start(backup)
			doomed.link.engineAway.Store(true)
			doomed.ping(signals...)
			doomed.stop()
		}
		dieAfter(Fail)
		r.after(retryAfter+2*second, "firing Failed")
		dieAfter(Success)
		r.after(retryAfter+2*second, "resolved Failed")
		dieAfter(Fail, Success, Success)
		r.after(retryAfter+2*second, "firing Failed", "resolved Failed")
	})
}

func TestAfterAllReplicasWereDownAJobGetsUntilItsNextPing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		r.start(backup).stop()
		r.after(time.Hour)
		r.start(backup)
		r.after(89 * second)
		r.after(2*second, "firing Missed")
		assert.Contains(t, r.last.Description, "Belfry was not running from about 2000-01-01 00:00:00 UTC to 2000-01-01 01:00:00 UTC")
	})
}

func TestANewReplicaBesideAnOldOneExcusesNothing(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, r *rig) {
		old := r.start(backup)
		r.after(72 * second)
		r.start(backup)
		r.after(6 * second)
		old.stop()
		r.after(13*second, "firing Missed")
	})
}

func TestAStoreThatComesBackEmptyIsFilledAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		r.start(backup)
		r.after(second)
		wipe := store.NewTxn()
		wipe.Writes = []store.Write{store.Delete(keyOf("backup")), store.Unschedule(kind, "backup"), store.Delete(listenersKey)}
		_, err := r.store.Commit(t.Context(), []store.Txn{wipe})
		require.NoError(t, err)
		r.after(2*time.Minute, "firing Missed")
	})
}

func TestReplicasWithOlderRulesDoNotGetInTheWay(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, r *rig) {
		for range 3 {
			r.start()
			r.after(100 * time.Millisecond)
		}
		r.start(backup)
		r.after(92*second, "firing Missed")
	})
}

func TestARemovedHeartbeatComesBackAfreshOrIsForgotten(t *testing.T) {
	inFakeTime(t, func(t *testing.T, r *rig) {
		a := r.start(backup)
		a.ping(Success)
		a.SetRules(new(rules.Rules))
		r.after(unclaimedAfter + time.Minute)
		a.SetRules(&rules.Rules{Heartbeats: []rules.Heartbeat{backup}})
		r.after(time.Minute)
		assert.Len(t, a.detail().History, 1)
		a.stop()

		r.after(retention)
		r.start()
		records, err := r.store.Read(t.Context(), []store.Key{keyOf("backup")})
		require.NoError(t, err)
		assert.False(t, records[0].Exists())
		assert.Empty(t, a.detail().History)
		queues, err := r.store.Queues(t.Context())
		require.NoError(t, err)
		assert.Empty(t, queues)
	})
}

func TestManyDeadlinesPassTogether(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, r *rig) {
		many := slices.Repeat([]rules.Heartbeat{backup}, 3*batchSize)
		for i := range many {
			many[i].Name = fmt.Sprint("backup-", i)
		}
		r.start(many...)
		r.after(90*second, slices.Repeat([]string{"firing Missed"}, len(many))...)
	})
}
