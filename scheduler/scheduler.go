// Package scheduler runs a func once per window, however many replicas of a
// service there are. A window is named by its scheduled instant, which is the same
// everywhere; each replica ticks on gocron, and the one that wins the window's
// claim runs it. While the store is down every replica does.
package scheduler

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/claims"
	"github.com/belfry-alerts/belfry/store"
)

// claimMargin is how long a claim outlasts its window, for replicas whose clocks are behind.
const claimMargin = time.Minute

// Claim returns the claim on a job's window. It is never released, so a late tick finds it taken.
func (t Tick) Claim(job string) store.Claim {
	return store.Claim{
		Key: "job/" + job + "/" + strconv.FormatInt(t.Window.UnixMilli(), 10),
		TTL: t.Schedule.Next(t.Window).Sub(t.Window) + claimMargin,
	}
}

// Job is a func and when to run it.
type Job struct {
	// Name is what replicas know the job by. Of jobs with one name, the last counts.
	Name     string
	Schedule Schedule
	// Run gets a goroutine for each window, whether or not the last has returned.
	// A panic in it is logged with slog's default logger.
	Run func(ctx context.Context, window time.Time)
}

// Run runs jobs until ctx ends, and then waits for the runs under way, whose
// context has ended too. Windows that pass while no replica is up are not made up for.
func Run(ctx context.Context, agreed *claims.Claims, jobs ...Job) error {
	byName, schedules := map[string]Job{}, map[string]Schedule{}
	for _, job := range jobs {
		byName[job.Name], schedules[job.Name] = job, job.Schedule
	}
	var runs sync.WaitGroup
	defer runs.Wait()
	ticker := NewTicker(func(_ context.Context, tick Tick) {
		requests := make([]claims.Request, len(tick.Names))
		for i, name := range tick.Names {
			claim := tick.Claim(name)
			requests[i] = claims.Request{Key: claim.Key, Window: claim.TTL}
		}
		for i, result := range agreed.ClaimAll(ctx, requests) {
			if result.Won && ctx.Err() == nil {
				runs.Go(func() { byName[tick.Names[i]].run(ctx, tick.Window) })
			}
		}
	})
	if err := ticker.Set(schedules); err != nil {
		return err
	}
	return ticker.Run(ctx)
}

func (j Job) run(ctx context.Context, window time.Time) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a job panicked", "job", j.Name, "window", window, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	j.Run(ctx, window)
}
