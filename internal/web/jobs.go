package web

import (
	"context"
	"errors"
	"html/template"
	"slices"

	"github.com/belfry-alerts/belfry/internal/jobs"
)

// historyShown is how many records a page lists until it is asked for all.
const historyShown = 12

func (s *site) jobsPage(r request) (answer, error) {
	list, err := s.Jobs.List(r.Context(), r.named())
	troubledFirst(list.Items, func(j jobs.Job) any { return jobState(j) })
	return page{template: "jobs", Section: "jobs", Title: "Jobs", Data: list}, err
}

// troubledFirst moves what is bad to the top of a page, and keeps the order otherwise.
func troubledFirst[T any](items []T, state func(T) any) {
	rank := map[tone]int{bad: -2, warn: -1}
	slices.SortStableFunc(items, func(a, b T) int { return rank[toneOf(state(a))] - rank[toneOf(state(b))] })
}

// jobState is one word. An open alert outweighs a run that is under way.
func jobState(j jobs.Job) string {
	switch {
	case j.Paused != nil:
		return "paused"
	case len(j.Alerts) > 0 && len(j.Recent) > 0 && toneOf(j.Recent[0].Outcome) == bad:
		return string(j.Recent[0].Outcome)
	case len(j.Alerts) > 0:
		return "failing"
	case len(j.Running) > 0:
		return runState(j.Running[0])
	case len(j.Recent) > 0:
		return string(j.Recent[0].Outcome)
	case j.Remembered:
		return unknown
	default:
		return "new"
	}
}

func runState(run jobs.Run) string {
	if run.Waiting {
		return "waiting"
	}
	return "running"
}

func jobStrip(j jobs.Job) template.HTML {
	var outcomes []string
	for _, run := range j.Running {
		outcomes = append(outcomes, runState(run))
	}
	for _, record := range j.Recent {
		outcomes = append(outcomes, string(record.Outcome))
	}
	return stripOf(jobs.RecentKept, outcomes)
}

type jobView struct {
	jobs.Job
	History listing[jobs.Record]
	Plot    *plot
	// Output is of the run that was asked for, or else of the latest. NoOutput says why there is none.
	Output   jobs.Output
	NoOutput string
}

// listing is the start of a history, and how many More there are.
type listing[T any] struct {
	Items []T
	More  int
}

func listingOf[T any](r request, all []T) listing[T] {
	if r.field("history") != "" || len(all) <= historyShown {
		return listing[T]{Items: all}
	}
	return listing[T]{all[:historyShown], len(all) - historyShown}
}

func (s *site) jobPage(r request) (answer, error) {
	job, err := s.Jobs.Get(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	history, err := s.Jobs.History(r.Context(), job.Name)
	if err != nil && !errors.Is(err, jobs.ErrUnavailable) {
		return nil, err
	}
	var durations series
	for _, record := range history {
		if !record.StartedAt.IsZero() && record.Outcome != jobs.Lost {
			durations.points = append(durations.points, point{record.StartedAt, record.DurationSeconds, record.Outcome == jobs.Failed})
		}
	}
	// A retry or a catch-up starts later than the windows that follow its own.
	slices.SortFunc(durations.points, point.compare)
	view := jobView{Job: job, History: listingOf(r, history), Plot: plotOf("Duration", inSeconds, s.Now().Location(), 0, durations)}
	switch view.Output, err = s.Jobs.Output(r.Context(), job.Name, r.field("run")); {
	case errors.Is(err, jobs.ErrUnknownRun) && r.field("run") == "":
		view.NoOutput = "No run has ended yet."
	case errors.Is(err, jobs.ErrUnavailable):
		view.NoOutput = "The output and the history cannot be read while the store is away."
	case err != nil:
		view.NoOutput = s.explain(err)
	case view.Output.Text == "":
		view.NoOutput = "The run wrote nothing."
	}
	return page{template: "job", Section: "jobs", Title: job.Name, Data: view}, nil
}

func jobAction(act func(ctx context.Context, name, by string) error, notice string) handler {
	return func(r request) (answer, error) {
		return redirect{r.origin(), notice}, act(r.Context(), r.PathValue("name"), r.who())
	}
}

func (s *site) runJob(ctx context.Context, name, by string) error {
	_, err := s.Jobs.RunNow(ctx, name, by)
	return err
}

func (s *site) cancelJob(ctx context.Context, name, by string) error {
	_, err := s.Jobs.Cancel(ctx, name, by)
	return err
}
