// Package desk is what people can see and do: the API, the web page and the
// buttons in chat messages all go through it.
package desk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/delivery"
	"github.com/belfry-alerts/belfry/internal/engine"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/internal/selfwatch"
	"github.com/belfry-alerts/belfry/internal/sources"
	"github.com/belfry-alerts/belfry/internal/supervisor"
)

// The errors that are the caller's doing.
var (
	ErrBadRequest = errors.New("bad request")
	ErrNoAlert    = errors.New("there is no such alert")
	ErrNotFiring  = errors.New("the alert is not firing")
)

// BadRequest returns an error that is an ErrBadRequest and says only what it is given.
func BadRequest(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == ErrBadRequest }

// Desk gathers one replica's parts. Each answers for all replicas.
type Desk struct {
	Engine     *engine.Engine
	Jobs       *jobs.Runner
	Checks     *checks.Runner
	Heartbeats *heartbeats.Monitor
	// Status describes Belfry itself, without a round trip.
	Status func() Status
	// Reload loads the rules again.
	Reload func(context.Context) error
	// Redact takes the secrets out of an error's text.
	Redact func(string) string
}

// Now is the present in the rules' time zone.
func (d *Desk) Now() time.Time { return d.Engine.Now().In(d.Engine.Rules().Timezone) }

// Page is some of a list.
type Page[T any] = runner.Page[T]

// Paging picks a page. After is the Next of the page before, and a Limit of 0 is the default.
type Paging struct {
	After string
	Limit int
}

func (p Paging) limit() int {
	if p.Limit <= 0 {
		return runner.DefaultLimit
	}
	return min(p.Limit, runner.MaxLimit)
}

// pageOf cuts a page out of a whole list. The cursor is the id of the page's last item.
func pageOf[T any](all []T, paging Paging, id func(T) string) (Page[T], error) {
	page := Page[T]{Items: []T{}, Total: len(all)}
	if paging.After != "" {
		at := slices.IndexFunc(all, func(item T) bool { return id(item) == paging.After })
		if at < 0 {
			return page, BadRequest("after: that item is no longer in the list; start again")
		}
		all = all[at+1:]
	}
	if limit := paging.limit(); len(all) > limit {
		all, page.Next = all[:limit], id(all[limit-1])
	}
	page.Items = append(page.Items, all...)
	return page, nil
}

// Status is how Belfry itself stands, as one replica sees it.
type Status struct {
	Replica   string    `json:"replica"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	Firing    int       `json:"firing"`

	Store     StoreStatus               `json:"store"`
	Rules     RulesStatus               `json:"rules"`
	Replicas  []selfwatch.Replica       `json:"replicas"`
	Notifiers []delivery.NotifierStatus `json:"notifiers"`
	Plugins   []pluginhost.Status       `json:"plugins,omitempty"`
	Sources   []sources.Status          `json:"sources,omitempty"`
	Loops     []supervisor.Status       `json:"loops"`
}

// StoreStatus describes the main store.
type StoreStatus struct {
	Name string `json:"name"`
	// Shared says that it is Redis.
	Shared bool `json:"shared"`
	// DownSince and Error are set while it is away.
	DownSince time.Time `json:"down_since,omitzero"`
	Error     string    `json:"error,omitempty"`
	// Warnings say how it may lose what it is given.
	Warnings []string `json:"warnings,omitempty"`
	// DataDirError says why this replica's data folder does not work.
	DataDirError string `json:"data_dir_error,omitempty"`
}

// RulesStatus describes the rules in force.
type RulesStatus struct {
	Hash     string    `json:"hash"`
	Timezone string    `json:"timezone"`
	LoadedAt time.Time `json:"loaded_at"`
	// Error is why the files as they are now were refused.
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}
