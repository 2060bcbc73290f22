package bench

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// taskKind is the periodic work that a system is given.
type taskKind int

const (
	noTasks taskKind = iota
	httpJobs
	commandJobs
	staggeredJobs // HTTP jobs, no two with the same period
	yearlyJobs    // HTTP jobs that are there to be loaded
	httpChecks
)

const (
	jobPeriod   = 5 * time.Second
	checkPeriod = time.Second
	// observed is how long periodic work is measured.
	observed = 30 * time.Second
	runsPipe = "runs"
)

func taskName(item int) string { return "task-" + strconv.Itoa(item) }

func (t *trial) taskURL(item int) string { return t.receiver.url(runPath + strconv.Itoa(item)) }

// taskCommand tells the receiver of its run at the cost of a shell and no more.
func taskCommand(item int) string { return fmt.Sprintf("echo %s%d >> %s", runPath, item, runsPipe) }

func (t *trial) period(item int) time.Duration {
	if t.tasks == staggeredJobs {
		return jobPeriod + time.Duration(item)*time.Millisecond
	}
	return jobPeriod
}

// hearCommands passes what commands write to a named pipe on to the receiver.
func (t *trial) hearCommands() {
	t.check(syscall.Mkfifo(t.path(runsPipe), 0o600))
	pipe, err := os.OpenFile(t.path(runsPipe), os.O_RDWR, 0)
	if !t.check(err) {
		return
	}
	t.background.Go(func() { <-t.ctx.Done(); pipe.Close() })
	t.background.Go(func() {
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			t.receiver.note(lines.Bytes(), runPath)
		}
	})
}

// observe measures from the first whole window after every task has run once.
func (t *trial) observe() (from, to instant) {
	if !t.awaitItems(t.size) {
		t.fail(errors.New("some tasks never ran"))
	}
	// The meter is read shortly before a window, when the system is at rest.
	const margin = 300 * time.Millisecond
	from = (now() + jobPeriod + 2*margin).Truncate(jobPeriod)
	to = from + observed
	t.sleep(from - margin - now())
	stop, before := t.meter(), t.receiver.count()
	t.sleep(to - margin - now())
	stop(t.receiver.count() - before)
	t.sleep(to - now())
	return from, to
}

func between(times []instant, from, to instant) []instant {
	first, _ := slices.BinarySearch(times, from)
	end, _ := slices.BinarySearch(times, to)
	return times[first:end]
}

// jobs expects one run in each window of each job.
func jobs(t *trial) {
	from, to := t.observe()
	var delays []float64
	var gaps, extra int
	for item, times := range t.receiver.timeline() {
		period := t.period(item)
		for window := (from + period - 1).Truncate(period); window+period <= to; window += period {
			runs := between(times, window, window+period)
			if len(runs) == 0 {
				gaps++
				continue
			}
			extra += len(runs) - 1
			delays = append(delays, milliseconds(runs[0]-window))
		}
	}
	t.figures[missed], t.figures[doubled] = float64(gaps), float64(extra)
	t.recordDelays(delays)
}

// checks expects one run per period of each check. Each has a phase of its own, so
// one run may fall just outside the measured time.
func checks(t *trial) {
	from, to := t.observe()
	var gaps, extra int
	for _, times := range t.receiver.timeline() {
		runs, due := between(times, from, to), int(observed/checkPeriod)-1
		if len(runs) > 0 {
			due = max(due, 1+int(math.Round(float64(runs[len(runs)-1]-runs[0])/float64(checkPeriod))))
		}
		gaps, extra = gaps+max(0, due-len(runs)), extra+max(0, len(runs)-due)
	}
	t.figures[missed], t.figures[doubled] = float64(gaps), float64(extra)
}

// load times the rules check. Starting the replica has timed the same rules once already.
func load(t *trial) {
	start := now()
	t.runBelfry("validate", t.path(configFile))
	t.figures[validation] = milliseconds(now() - start)
}

func idle(t *trial) {
	t.sleep(time.Second)
	stop := t.meter()
	t.sleep(observed)
	stop(0)
}

func (t *trial) eachTask(describe func(item int) object) []object {
	tasks := make([]object, t.size)
	for item := range tasks {
		tasks[item] = describe(item)
	}
	return tasks
}
