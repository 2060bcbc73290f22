package checks

import (
	"errors"
	"time"

	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/plugins"
)

// ListedFindings is how many of a check's findings List gives.
const ListedFindings = 5

// Why a request was refused.
var (
	ErrUnknownCheck = errors.New("the rules have no such check")
	ErrUnavailable  = runner.ErrUnavailable
)

// Query picks a page of checks.
type Query = runner.Query

// Page is some of the checks that fit a Query.
type Page = runner.Page[Check]

// Status is where a check stands against its thresholds.
type Status string

// The statuses.
const (
	Unseen  Status = "new" // it has no result yet
	Up      Status = "up"
	Failing Status = "failing" // it has findings, and none has reached the threshold
	Down    Status = "down"    // an alert fires
)

// Outcome is how one run went.
type Outcome string

// The outcomes.
const (
	OK     Outcome = "ok"
	Failed Outcome = "failed" // it had findings
	Broken Outcome = "broken" // it could not look
)

// Check is where a check stands. It has none of the settings, which may hold secrets.
type Check struct {
	Name         string            `json:"name"`
	Type         string            `json:"type"`
	EverySeconds float64           `json:"every_seconds"`
	Labels       map[string]string `json:"labels,omitempty"`
	Status       Status            `json:"status"`
	LastRun      time.Time         `json:"last_run,omitzero"`
	NextRun      time.Time         `json:"next_run"`
	// LatencySeconds is how long the last run took.
	LatencySeconds float64 `json:"latency_seconds"`
	// Findings holds those that fire first. In a list it may hold fewer than FindingCount.
	Findings     []Finding `json:"findings,omitempty"`
	FindingCount int       `json:"finding_count"`
	Uptime       Uptime    `json:"uptime"`
	// Recent is newest first.
	Recent []Result `json:"recent"`
	// Remembered says that the store is away, and that this is what one replica knows.
	Remembered bool `json:"remembered,omitempty"`
}

// Finding is something that a check has seen and that is not yet over.
type Finding struct {
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels,omitempty"`
	Summary string            `json:"summary"`
	// Description is given by Detail, if the last run had the finding.
	Description string    `json:"description,omitempty"`
	Firing      bool      `json:"firing"`
	Since       time.Time `json:"since"`
	// BadRuns and GoodRuns are runs in a row.
	BadRuns  int `json:"bad_runs"`
	GoodRuns int `json:"good_runs"`
}

// Uptime is the share of runs that were OK, from 0 to 1, and nil where there were none.
type Uptime struct {
	Day   *float64 `json:"day"`
	Week  *float64 `json:"week"`
	Month *float64 `json:"month"`
}

// Result is one run.
type Result struct {
	At             time.Time `json:"at"`
	Outcome        Outcome   `json:"outcome"`
	LatencySeconds float64   `json:"latency_seconds"`
}

// Detail is a check with what its last run saw, and its past.
type Detail struct {
	Check
	Replica      string                `json:"replica,omitempty"`
	Output       string                `json:"output,omitempty"`
	Error        string                `json:"error,omitempty"`
	Measurements []plugins.Measurement `json:"measurements,omitempty"`
	// Hours covers a day and Days a month, oldest first. A period without runs is left out.
	Hours  []Period `json:"hours"`
	Days   []Period `json:"days"`
	Series []Series `json:"series"`
}

// Period sums up the runs of an hour, or of a day in UTC.
type Period struct {
	Start              time.Time `json:"start"`
	Runs               int       `json:"runs"`
	OK                 int       `json:"ok"`
	MeanLatencySeconds float64   `json:"mean_latency_seconds"`
	MaxLatencySeconds  float64   `json:"max_latency_seconds"`
}

// Series is one measurement over time, oldest first. It has no point where the
// measurement was unknown, or was not among the largest.
type Series struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	Points []Point           `json:"points"`
}

// Point is a value at a time.
type Point struct {
	At    time.Time `json:"at"`
	Value float64   `json:"value"`
}
