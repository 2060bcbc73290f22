package bench

import (
	"fmt"
	"net/http"
	"time"
)

// No peer logs its routine work, and each listens on loopback only.
var (
	// Its holdback is the default of --cluster.peer-timeout.
	alertmanager = &system{name: "Alertmanager", versionArg: "--version", start: startAlertmanager, holdback: 15 * time.Second}
	dkron        = &system{name: "Dkron", versionArg: "version", start: startDkron}
	gatus        = &system{name: "Gatus", start: startGatus}
)

func startAlertmanager(t *trial) {
	route := object{"receiver": hookName, "group_by": []string{"..."}, "group_wait": "0s"}
	if t.groups > 0 {
		route["group_by"], route["group_wait"] = []string{"group"}, groupWait.String()
	}
	config := t.configure(object{
		"route":     route,
		"receivers": []object{{"name": hookName, "webhook_configs": []object{{"url": t.receiver.url(hookPath)}}}},
	})
	var peers []string
	for i := range t.replicas {
		address, gossip := t.address(), "" // an empty one turns clustering off
		if t.replicas > 1 {
			gossip = t.address()
		}
		t.launchReplica(&process{address: address, argv: append([]string{
			t.program(), "--config.file=" + config, "--storage.path=" + t.dataDir(i), "--log.level=error",
			"--web.listen-address=" + address, "--cluster.listen-address=" + gossip, "--cluster.advertise-address=" + gossip,
		}, peers...)}, readyPath)
		peers = append(peers, "--cluster.peer="+gossip)
	}
	if t.replicas > 1 {
		for _, replica := range t.nodes {
			t.awaitText(replica.url("/api/v2/status"), `"address":`, t.replicas)
			t.awaitText(replica.url("/api/v2/status"), `"status":"ready"`, 1)
		}
	}
}

func startDkron(t *trial) {
	config := t.configure(object{})
	var join []string
	for i := range t.replicas {
		address, gossip := t.address(), t.address()
		t.launchReplica(&process{address: address, argv: append([]string{
			t.program(), "agent", "--server", "--disable-usage-stats", "--config", config, "--log-level", "error",
			"--node-name", fmt.Sprint("node", i), "--data-dir", t.dataDir(i), "--bootstrap-expect", fmt.Sprint(t.replicas),
			"--http-addr", address, "--bind-addr", gossip, "--advertise-addr", gossip, "--rpc-port", fmt.Sprint(t.port()), "--tag", "pool=bench",
		}, join...)}, "/health")
		join = append(join, "--join", gossip)
	}
	leader := t.dkronLeader()
	for _, job := range t.eachTask(t.dkronJob) {
		t.postObject(leader.url("/v1/jobs"), job)
	}
}

func (t *trial) dkronLeader() (leader *process) {
	turn := 0
	leader = t.nodes[0]
	t.await("a leader", func() error {
		turn++
		leader = t.nodes[turn%len(t.nodes)]
		_, err := t.request(http.MethodGet, leader.url("/v1/isleader"), nil)
		return err
	})
	t.sleep(2 * time.Second) // it starts its scheduler after it is elected
	return leader
}

func (t *trial) dkronJob(item int) object {
	job := object{
		"name": taskName(item), "schedule": fmt.Sprintf("*/%.0f * * * * *", jobPeriod.Seconds()),
		"tags":     object{"pool": "bench:1"}, // on one node; by default a job runs on all
		"executor": "http", "executor_config": object{"method": "GET", "url": t.taskURL(item), "expectCode": "200"},
	}
	if t.tasks == commandJobs {
		job["executor"], job["executor_config"] = "shell", object{"shell": "true", "command": taskCommand(item), "cwd": t.dir}
	}
	return job
}

func startGatus(t *trial) {
	port := t.port()
	config := t.configure(object{
		"web":         object{"address": loopback, "port": port},
		"storage":     object{"type": "sqlite", "path": t.path("gatus.db")},
		"concurrency": 0, // no limit, as its manual suggests for many endpoints
		"endpoints": t.eachTask(func(item int) object {
			return object{"name": taskName(item), "url": t.taskURL(item), "interval": checkPeriod.String(), "conditions": []string{"[STATUS] == 200"}}
		}),
	})
	t.launchReplica(&process{
		address: onLoopback(port),
		argv:    []string{t.program()},
		env:     []string{"GATUS_CONFIG_PATH=" + config, "GATUS_LOG_LEVEL=ERROR"},
	}, "/health")
}
