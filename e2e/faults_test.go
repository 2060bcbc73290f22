package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/belfry-alerts/belfry/internal/testkit"
)

// faultLength outlasts a lane's lease and the wait for Redis.
const faultLength = 4 * time.Second

func rollingRestart(from int) fault {
	return fault{"a rolling restart", harmless, func(t *trial) {
		for _, one := range t.replicas[from:] {
			one.Restart()
			time.Sleep(time.Second)
		}
	}}
}

// kill9 strikes while sends are under way.
func kill9(from int) fault {
	return fault{"kill -9", repeatsSends | losesRuns, func(t *trial) {
		t.duringSends(func() {
			for _, one := range t.replicas[from:] {
				one.Kill()
			}
		})
		time.Sleep(faultLength)
		for _, one := range t.replicas[from:] {
			one.Restart()
		}
	}}
}

func sigstop(which int) fault {
	return fault{"SIGSTOP", failsOpen, func(t *trial) {
		t.duringSends(func() { t.replicas[which].Signal(syscall.SIGSTOP) })
		time.Sleep(faultLength)
		t.replicas[which].Signal(syscall.SIGCONT)
	}}
}

func (t *trial) duringSends(strike func()) {
	t.hook.Hang()
	t.hook.AwaitAttempts(len(t.hook.Attempts()) + 6)
	strike()
	t.hook.Mend()
}

func redisFault(name string, h harm, begin, end func(*testkit.RedisServer)) fault {
	return fault{name, h, func(t *trial) {
		begin(t.redis)
		time.Sleep(faultLength)
		end(t.redis)
	}}
}

var (
	redisRestarts = redisFault("Redis restarts with its data", failsOpen, (*testkit.RedisServer).Stop, (*testkit.RedisServer).Restart)
	redisEmpties  = redisFault("Redis restarts without its data", failsOpen|forgets, (*testkit.RedisServer).Kill, (*testkit.RedisServer).RestartEmpty)
	redisHangs    = redisFault("Redis hangs", failsOpen, (*testkit.RedisServer).Freeze, (*testkit.RedisServer).Thaw)
	redisFills    = redisFault("Redis is full", failsOpen, (*testkit.RedisServer).Fill, (*testkit.RedisServer).Unfill)
	redisRefuses  = redisFault("Redis is read-only", failsOpen, (*testkit.RedisServer).ReadOnly, (*testkit.RedisServer).Writable)
	redisSlows    = fault{"Redis is slow, but answers in time", harmless, func(t *trial) {
		for end := time.Now().Add(faultLength); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			t.redis.Freeze()
			time.Sleep(100 * time.Millisecond)
			t.redis.Thaw()
		}
	}}
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string][]fault{
		"of replicas":         {rollingRestart(0), kill9(2), sigstop(1), kill9(0)},
		"of Redis going away": {redisRestarts, redisHangs, redisEmpties},
		"of Redis ailing":     {redisSlows, redisFills, redisRefuses},
	} {
		t.Run(name, func(t *testing.T) {
			trial := startTrial(withRedis(t))
			trial.endure(faults...)
			trial.judge()
		})
	}
}

func TestPromisesHoldWhenRedisLosesItsMaster(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *testkit.RedisGroup{"Sentinel": testkit.Sentinel, "Cluster": testkit.Cluster} {
		t.Run(name, func(t *testing.T) {
			r := alone(t)
			group := start(t)
			r.redisURL = group.URL
			running := startTrial(r)
			// Replication is asynchronous, so the last writes may be lost.
			running.endure(fault{"the master dies", failsOpen | forgets, func(*trial) {
				group.KillMaster()
				group.AwaitFailover()
			}})
			running.judge()

			r.post(running.replicas[0], alert{Name: "Afterwards"}, "notified")
			r.post(running.replicas[1], alert{Name: "Afterwards"}, "duplicate")
		})
	}
}
