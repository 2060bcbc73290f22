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
	redisSlows    = redisStutters("Redis is slow, but answers in time", harmless, 100*time.Millisecond)
	redisCrawls   = redisStutters("Redis answers only now and then", failsOpen, 1200*time.Millisecond)

	killInOutage = fault{"kill -9 while Redis is away", failsOpen, func(t *trial) {
		t.redis.Stop()
		time.Sleep(margin)
		kill9(1).inflict(t)
		t.redis.Restart()
	}}
)

func redisStutters(name string, h harm, pause time.Duration) fault {
	return fault{name, h, func(t *trial) {
		for end := time.Now().Add(faultLength); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
			t.redis.Freeze()
			time.Sleep(pause)
			t.redis.Thaw()
		}
	}}
}

// linkFault strikes between Redis and the last replica alone.
func linkFault(name string, link *testkit.TCPProxy, begin func()) fault {
	return fault{name, failsOpen, func(*trial) {
		begin()
		time.Sleep(faultLength)
		link.Cut()
		link.Mend()
	}}
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string][]fault{
		"of replicas":         {rollingRestart(0), kill9(2), sigstop(1), kill9(0)},
		"of Redis going away": {redisRestarts, redisHangs, redisEmpties},
		"of Redis ailing":     {redisSlows, redisFills, redisRefuses},
		"at the same time":    {killInOutage, redisCrawls},
	} {
		t.Run(name, func(t *testing.T) {
			r := withRedis(t)
			trial := startTrial(r, r.redisURL)
			trial.endure(faults...)
			trial.judge()
		})
	}
}

func TestPromisesHoldWhenOneReplicaIsCutOff(t *testing.T) {
	r := withRedis(t)
	link := testkit.Proxy(t, r.redis.Addr)
	trial := startTrial(r, "redis://"+link.Addr)
	trial.endure(linkFault("a replica is cut off", link, link.Cut), linkFault("a replica gets no replies", link, link.Swallow))
	trial.judge()
}

func TestPromisesHoldWhenRedisLosesItsMaster(t *testing.T) {
	t.Parallel()
	type group = testkit.RedisGroup
	for name, c := range map[string]struct {
		start func(testing.TB) *group
		lose  func(*group)
	}{
		"a Sentinel's master dies":  {testkit.Sentinel, (*group).KillMaster},
		"a Sentinel's master hangs": {testkit.Sentinel, (*group).FreezeMaster},
		"a Cluster's master dies":   {testkit.Cluster, (*group).KillMaster},
		"a Cluster's master hangs":  {testkit.Cluster, (*group).FreezeMaster},
	} {
		t.Run(name, func(t *testing.T) {
			r := alone(t)
			servers := c.start(t)
			r.redisURL = servers.URL
			running := startTrial(r, r.redisURL)
			// Replication is asynchronous, so the last writes may be lost.
			running.endure(fault{name, failsOpen | forgets, func(*trial) {
				c.lose(servers)
				servers.AwaitFailover()
			}})
			running.judge()

			r.post(running.replicas[0], alert{Name: "Afterwards"}, "notified")
			r.post(running.replicas[1], alert{Name: "Afterwards"}, "duplicate")
		})
	}
}
