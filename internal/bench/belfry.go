package bench

import (
	"fmt"
	"slices"
	"time"
)

const (
	hookName = "bench-hook"
	// readyPath is the same on Belfry and on Alertmanager.
	readyPath = "/-/ready"
)

var belfry = &system{name: "Belfry", versionArg: "version", start: startBelfry}

// startBelfry gives several replicas a Redis, and leaves one on its embedded store.
func startBelfry(t *trial) {
	argv := []string{t.program(), "run", "--rules", t.configure(t.belfryRules())}
	if t.replicas > 1 {
		argv = append(argv, "--redis", "redis://"+t.startRedis())
	}
	if t.session.Profile != "" {
		argv = append(argv, "--pprof")
	}
	for i := range t.replicas {
		replica := &process{address: t.address()}
		replica.argv = slices.Concat(argv, []string{"--listen", replica.address, "--data-dir", t.dataDir(i)})
		t.launchReplica(replica, readyPath)
		t.figures[ready] = milliseconds(time.Since(replica.started))
	}
	t.sleep(time.Second) // what a replica does after it is ready is still start-up
}

func (t *trial) runBelfry(args ...string) []byte {
	text, err := output(t.ctx, t.program(), args...)
	t.check(err)
	return []byte(text)
}

func (t *trial) belfryRules() object {
	hook := object{"name": hookName, "type": "webhook", "with": object{"url": t.receiver.url(hookPath)}}
	route := object{"notify": []string{hookName}}
	rules := object{"notifiers": []object{hook}, "routes": []object{route}}
	if t.plugin {
		hook["type"], rules["plugins"] = "relay", []object{{"path": t.session.relay}}
	}
	if t.groups > 0 {
		route["group_by"], route["group_wait"] = []string{"group"}, groupWait.String()
	}
	if t.cluttered {
		rules["routes"], rules["inhibit"] = append(routeClutter(), route), inhibitClutter()
	}
	switch t.tasks {
	case noTasks:
	case httpChecks:
		rules["checks"] = t.eachTask(t.belfryTask)
	default:
		rules["jobs"] = t.eachTask(t.belfryTask)
	}
	return rules
}

func (t *trial) belfryTask(item int) object {
	task := object{"name": taskName(item), "every": t.period(item).String(), "type": "http", "with": object{"url": t.taskURL(item)}}
	switch t.tasks {
	case httpChecks:
		task["every"] = checkPeriod.String()
	case yearlyJobs:
		delete(task, "every")
		task["cron"] = fmt.Sprintf("%d %d %d 6 *", item%60, item/60%24, 1+item/1440%28)
	case commandJobs:
		return object{"name": task["name"], "every": task["every"], "run": taskCommand(item)}
	}
	return task
}
