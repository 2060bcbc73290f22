package api

import (
	"context"

	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner"
)

func (r request) name() string { return r.PathValue("name") }

func listNamed[T any](r request, list func(context.Context, runner.Query) (desk.Page[T], error)) (any, error) {
	paging, err := r.paging()
	if err != nil {
		return nil, err
	}
	return list(r.Context(), runner.Query{Search: r.query("search"), After: paging.After, Limit: paging.Limit})
}

func whole[T any](items []T, err error) (any, error) {
	return desk.Page[T]{Items: append([]T{}, items...), Total: len(items)}, err
}

func (a *api) listJobs(r request) (any, error) { return listNamed(r, a.Jobs.List) }

func (a *api) getJob(r request) (any, error) { return a.Jobs.Get(r.Context(), r.name()) }

func (a *api) jobHistory(r request) (any, error) { return whole(a.Jobs.History(r.Context(), r.name())) }

func (a *api) jobOutput(r request) (any, error) {
	return a.Jobs.Output(r.Context(), r.name(), r.query("run"))
}

func (a *api) runJob(r request) (any, error) {
	by, err := r.actor()
	if err != nil {
		return nil, err
	}
	return a.Jobs.RunNow(r.Context(), r.name(), by)
}

func (a *api) pauseJob(r request) (any, error) { return changeJob(r, a.Jobs.Pause) }

func (a *api) resumeJob(r request) (any, error) { return changeJob(r, a.Jobs.Resume) }

func changeJob(r request, change func(ctx context.Context, name, by string) error) (any, error) {
	by, err := r.actor()
	if err != nil {
		return nil, err
	}
	return done{}, change(r.Context(), r.name(), by)
}

func (a *api) cancelJob(r request) (any, error) {
	by, err := r.actor()
	if err != nil {
		return nil, err
	}
	return whole[jobs.Run](a.Jobs.Cancel(r.Context(), r.name(), by))
}

func (a *api) listChecks(r request) (any, error) { return listNamed(r, a.Checks.List) }

func (a *api) getCheck(r request) (any, error) { return a.Checks.Detail(r.Context(), r.name()) }

func (a *api) listHeartbeats(r request) (any, error) { return listNamed(r, a.ListHeartbeats) }

func (a *api) getHeartbeat(r request) (any, error) { return a.Heartbeats.Detail(r.Context(), r.name()) }
