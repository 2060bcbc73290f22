package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// RedisGroup is a set of servers in which a replica takes over from a dead master.
type RedisGroup struct {
	// URL reaches the group, in the form that Belfry's --redis takes.
	URL string
	// Master holds the data, until KillMaster puts its replica in its place.
	Master *RedisServer

	replica *RedisServer
}

// Sentinel starts a master, its replica and a sentinel that watches them.
func Sentinel(t testing.TB) *RedisGroup {
	t.Helper()
	master := Redis(t)
	replica := Redis(t, "--replicaof", "127.0.0.1", master.port)
	replica.awaitReply("master_link_status:up", "INFO", "replication")

	config := filepath.Join(t.TempDir(), "sentinel.conf")
	require.NoError(t, os.WriteFile(config, []byte("sentinel monitor main 127.0.0.1 "+master.port+" 1\n"), 0o600))
	sentinel := startRedis(t, []string{config, "--sentinel"})
	sentinel.awaitReply("master-link-status ok", "SENTINEL", "REPLICAS", "main")
	sentinel.Do("SENTINEL", "SET", "main", "down-after-milliseconds", 2000, "failover-timeout", 5000)
	return &RedisGroup{URL: sentinel.URL + "?master_name=main", Master: master, replica: replica}
}

// Cluster starts three masters, and a replica of the first. The first serves all
// slots but two, so it is the one that holds a test's keys. It needs Redis 7.
func Cluster(t testing.TB) *RedisGroup {
	t.Helper()
	var nodes []*RedisServer
	var buses []string
	for range 4 {
		bus := strconv.Itoa(FreePort(t))
		node := Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus,
			"--cluster-node-timeout", "2000", "--cluster-replica-validity-factor", "0")
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", len(nodes)+1)
		for i, known := range nodes {
			node.Do("CLUSTER", "MEET", "127.0.0.1", known.port, buses[i])
		}
		nodes, buses = append(nodes, node), append(buses, bus)
	}
	master, replica := nodes[0], nodes[3]
	master.Do("CLUSTER", "ADDSLOTSRANGE", 2, 16383)
	nodes[1].Do("CLUSTER", "ADDSLOTS", 0)
	nodes[2].Do("CLUSTER", "ADDSLOTS", 1)

	masterID := fmt.Sprint(master.Do("CLUSTER", "MYID"))
	replica.awaitReply("OK", "CLUSTER", "REPLICATE", masterID)
	replica.awaitReply("master_link_status:up", "INFO", "replication")
	for _, node := range nodes {
		node.awaitReply("slave "+masterID, "CLUSTER", "NODES")
		node.awaitReply("cluster_state:ok", "CLUSTER", "INFO")
	}
	url := master.URL + "?cluster=true&addr=" + nodes[1].Addr + "&addr=" + nodes[2].Addr
	return &RedisGroup{URL: url, Master: master, replica: replica}
}

// KillMaster lets the replica catch up and kills the master, once per group.
// It does not wait for the replica to take over; AwaitFailover does.
func (g *RedisGroup) KillMaster() { g.abandonMaster().Kill() }

// FreezeMaster is KillMaster for a master that hangs, as on a machine that is lost.
func (g *RedisGroup) FreezeMaster() { g.abandonMaster().Freeze() }

func (g *RedisGroup) abandonMaster() *RedisServer {
	g.Master.t.Helper()
	written := g.Master.replicationOffset()
	await(g.Master.t, g.replica.process, "the replica to catch up", func() error {
		if has := g.replica.replicationOffset(); has < written {
			return fmt.Errorf("it has %d of %d bytes", has, written)
		}
		return nil
	})
	old := g.Master
	g.Master = g.replica
	return old
}

// AwaitFailover waits until the replica is a master.
func (g *RedisGroup) AwaitFailover() {
	g.Master.t.Helper()
	g.Master.awaitReply("role:master", "INFO", "replication")
}

func (r *RedisServer) replicationOffset() int {
	_, rest, _ := strings.Cut(fmt.Sprint(r.Do("INFO", "replication")), "master_repl_offset:")
	offset, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(r.t, err)
	return offset
}

// awaitReply repeats a command until its reply, as text, holds want.
func (r *RedisServer) awaitReply(want string, command ...any) {
	r.t.Helper()
	await(r.t, r.process, fmt.Sprintf("%v to say %q", command, want), func() error {
		reply, err := r.try(command...)
		if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
			return fmt.Errorf("it says %v", reply)
		}
		return err
	})
}
