package plugins

import (
	"context"
	"time"
)

// Check looks at something and says what is wrong with it. As a job's type, it
// is run for its effect, and a finding fails the run.
//
// Trouble with the target is a Finding. An error means that the check could not
// look: that is an alert of its own, and resolves no earlier finding.
// A Check that is also an io.Closer is closed when its rules are replaced.
type Check interface {
	Check(ctx context.Context, run Run) (Result, error)
}

// Run is one run of a check or a job. The next may be on another replica.
type Run struct {
	// Name is the name of the check or the job in the rules.
	Name string `json:"name"`
	// Job says that this is a job's run and not a check's.
	Job bool `json:"job,omitempty"`
	// Window is the scheduled instant, the same on every replica and attempt.
	Window time.Time `json:"window"`
	// Attempt counts from 1.
	Attempt int `json:"attempt"`
	// State is that of the last Result, nil at first.
	State []byte `json:"state,omitempty"`
}

// Result is what a run saw. No findings means that all is well.
type Result struct {
	Findings []Finding `json:"findings,omitempty"`
	// Output says what was seen, for people. Belfry keeps its last 64 KB.
	Output       string        `json:"output,omitempty"`
	Measurements []Measurement `json:"measurements,omitempty"`
	// State is handed to the next run. It may hold up to 1 MB.
	State []byte `json:"state,omitempty"`
}

// Finding is one thing that is wrong. Its name and labels, with the check's
// name, make it the same alert from run to run.
type Finding struct {
	// Name is the alert's name, such as "CertificateExpiring". It defaults to "CheckFailed".
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Summary     string            `json:"summary"`
	Description string            `json:"description,omitempty"`
	// Priority applies where the check's rule gives none.
	Priority Priority `json:"priority,omitempty"`
	// Event marks something that happened rather than something that is so. It
	// fires at first sight and stays a while.
	Event bool `json:"event,omitempty"`
	// Unknown says that the check could not tell this time. It neither counts
	// towards the alert nor towards its resolve.
	Unknown bool `json:"unknown,omitempty"`
}

// Measurement is a number that a run saw. What is unknown is left out.
type Measurement struct {
	// Name is in snake case and ends in its unit, such as "lag_seconds".
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	Value  float64           `json:"value"`
}
