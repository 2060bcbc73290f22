package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/rules"
)

const (
	// RecentKept is how many records a Job shows.
	RecentKept = 30
	// parallelReads is how many histories are read at a time.
	parallelReads = 8
)

// Query picks a page of jobs.
type Query = runner.Query

// Page is some of the jobs that fit a Query.
type Page = runner.Page[Job]

// Job is where a job stands. It has neither the command nor the settings, which may hold secrets.
type Job struct {
	Name string `json:"name"`
	// Schedule reads as "every 2m", "30 2 * * * Europe/Copenhagen" or "after backup".
	Schedule string `json:"schedule"`
	// Type is empty for a command.
	Type    string            `json:"type,omitempty"`
	Overlap rules.Overlap     `json:"overlap"`
	Labels  map[string]string `json:"labels,omitempty"`
	// NextRun is zero for a job that is paused or follows another.
	NextRun     time.Time `json:"next_run,omitzero"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	Paused      *Pause    `json:"paused,omitempty"`
	// Running holds the runs that are under way or waiting.
	Running []Run `json:"running,omitempty"`
	// Alerts names the job's open alerts.
	Alerts []string `json:"alerts,omitempty"`
	// Recent is newest first.
	Recent []Record `json:"recent"`
	// Remembered says that the store is away: this is what one replica last saw
	// there and has done since, and Recent has only the latter.
	Remembered bool `json:"remembered,omitempty"`
}

// Pause says who paused a job.
type Pause struct {
	By string    `json:"by"`
	At time.Time `json:"at"`
}

// Output is what a run wrote.
type Output struct {
	Record
	Text string `json:"text"`
}

// List returns a page of this replica's jobs, wherever they ran.
func (r *Runner) List(ctx context.Context, q Query) (Page, error) {
	names := r.core.Find(q)
	jobs, err := r.describe(ctx, names.Items...)
	return Page{Items: jobs, Total: names.Total, Next: names.Next}, err
}

// Get returns one job.
func (r *Runner) Get(ctx context.Context, name string) (Job, error) {
	jobs, err := r.describe(ctx, name)
	if len(jobs) == 0 {
		return Job{}, cmp.Or(err, unknown(name))
	}
	return jobs[0], nil
}

func (r *Runner) describe(ctx context.Context, names ...string) ([]Job, error) {
	states, remembered := r.core.States(ctx, names...)
	jobs := make([]Job, 0, len(names))
	for i, name := range names {
		if j := r.job(name); j != nil {
			jobs = append(jobs, j.view(states[i]))
		}
	}
	if remembered {
		for i := range jobs {
			unstored := codec.DecodeAll[entry](r.core.Unstored(historyKey(jobs[i].Name)))
			jobs[i].Remembered, jobs[i].Recent = true, recordsIn(newestFirst(unstored, RecentKept))
		}
		return jobs, nil
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i := range jobs {
		reads.Go(func() error {
			entries, err := r.history(ctx, jobs[i].Name, RecentKept)
			jobs[i].Recent = recordsIn(entries)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return jobs, nil
}

func (j *job) view(s *state) Job {
	view := Job{
		Name: j.Name, Schedule: j.when, Type: j.Type, Overlap: j.Overlap, Labels: j.Labels.Map(),
		LastSuccess: s.SucceededAt, Alerts: slices.Collect(s.Open.names()),
	}
	if s.paused() {
		view.Paused = &s.Pause
	} else if j.Schedule != nil {
		view.NextRun = j.Schedule.Next(time.Now()).UTC()
	}
	for _, r := range s.Runs {
		view.Running = append(view.Running, r.view())
	}
	return view
}

// History returns a job's records, newest first.
func (r *Runner) History(ctx context.Context, name string) ([]Record, error) {
	if r.job(name) == nil {
		return nil, unknown(name)
	}
	entries, err := r.history(ctx, name, HistoryKept)
	return recordsIn(entries), err
}

func recordsIn(entries []entry) []Record {
	records := make([]Record, len(entries))
	for i, e := range entries {
		records[i] = e.Record
	}
	return records
}

// Output returns what a run wrote. With no id it is the latest run that has ended.
func (r *Runner) Output(ctx context.Context, name, id string) (Output, error) {
	if r.job(name) == nil {
		return Output{}, unknown(name)
	}
	entries, err := r.history(ctx, name, HistoryKept)
	if err != nil {
		return Output{}, err
	}
	i := slices.IndexFunc(entries, func(e entry) bool { return e.ID == id || id == "" && e.ran() })
	if i < 0 {
		return Output{}, fmt.Errorf("job %s: %w", name, ErrUnknownRun)
	}
	found := entries[i]
	if found.OutputBytes == len(found.output) {
		return Output{found.Record, found.output}, nil
	}
	long, err := r.readLog(ctx, outputsKey(name, found.Outcome), OutputsKept)
	for _, e := range long {
		if e.Run == found.Run {
			return Output{found.Record, e.output}, nil
		}
	}
	return Output{Record: found.Record}, cmp.Or(err, ErrOutputGone)
}
