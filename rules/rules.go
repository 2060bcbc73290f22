// Package rules turns YAML into a checked, immutable Rules value.
package rules

import (
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/scheduler"
)

// Rules is what a replica runs, with every default filled in. Nothing may modify it.
type Rules struct {
	// Hash is the same wherever the same files are loaded. It reveals no secret.
	Hash        string
	ExternalURL string
	Timezone    *time.Location

	// Notifiers holds a console notifier named "console" if the files name none.
	Notifiers []Notifier
	Alerts    []Alert
	// Routes holds a default route to all notifiers if the files have no routes.
	Routes     []Route
	Inhibit    []Inhibit
	Quiet      []Quiet
	Jobs       []Job
	Checks     []Check
	Heartbeats []Heartbeat
	Sources    []Source
	Plugins    []Plugin
	Tokens     []Token

	// Warnings are things that load but that probably do not do what was meant.
	Warnings []Problem
	// Secrets holds what ${env:} and ${file:} gave, and the settings marked secret.
	Secrets []string
	// SecretVars names the variables that ${env:} read.
	SecretVars []string
	// Files says of each rules file whether there is anything in it.
	Files map[string]bool
	// Watch lists the files and folders whose change calls for a reload.
	Watch []string
	// Environ is the environment for commands: Belfry's own, less BELFRY_* and SecretVars.
	Environ []string

	indexOnce sync.Once
	index     index
}

// Position is a place in a rules file.
type Position struct {
	File         string
	Line, Column int
}

// Problem is one mistake in the rules.
type Problem struct {
	Position
	Cause string
}

// Notifier is a place to tell people.
type Notifier struct {
	Name string
	Type plugins.Info
	// Sender is built and ready.
	Sender       plugins.Notifier
	Fallback     string
	SendResolved bool
	// Burst is how many alerts of one name are sent singly in a minute; 0 is all.
	Burst   int
	Timeout time.Duration
}

// Alert says how the alerts of one name, or those that match, behave.
type Alert struct {
	Name  string
	Match labels.Matchers
	// Key is nil for all labels. An empty key makes the name alone the key.
	Key           []string
	Dedup         time.Duration
	Priority      plugins.Priority
	KeepFiringFor time.Duration
	// Expire is never below Dedup.
	Expire time.Duration
}

// Route says who hears of the alerts that match.
type Route struct {
	Position Position
	// Match is empty for a default route.
	Match  labels.Matchers
	Notify []string
	// Escalate is sorted by After.
	Escalate []Escalation
	// Grouped says that the route has a group_by, which may be empty.
	Grouped       bool
	GroupBy       []string
	GroupWait     time.Duration
	GroupInterval time.Duration
}

// Escalation tells more people about an alert that nobody has acknowledged.
type Escalation struct {
	After  time.Duration
	Notify []string
}

// Inhibit mutes the alerts that match Mute while one that matches When fires
// with the same Equal labels.
type Inhibit struct {
	When, Mute labels.Matchers
	Equal      []string
	Wait       time.Duration
}

// Quiet is a recurring silence.
type Quiet struct {
	Position Position
	// Match is empty for all alerts.
	Match labels.Matchers
	// Days says on which weekdays a period begins.
	Days [7]bool
	// From and To are times of day. A To at or before From is on the next day.
	From, To time.Duration
	Timezone *time.Location
}

// Raises is what jobs, checks and heartbeats put on the alerts that they raise.
type Raises struct {
	Labels   labels.Set
	Priority plugins.Priority
}

// Overlap says what a window does when the job's last run is still going.
type Overlap string

// The overlap policies.
const (
	OverlapSkip  Overlap = "skip"
	OverlapWait  Overlap = "wait"
	OverlapAllow Overlap = "allow"
)

// Job is work that runs once per window, or after another job.
type Job struct {
	Name string
	Raises
	// Schedule is nil for a job that runs After another.
	Schedule scheduler.Schedule
	After    string

	// Run is a shell command. A job has that, or a Type with its Check.
	Run   string
	Env   map[string]string
	Dir   string
	Type  string
	Check plugins.Check

	// Timeout is 0 for none.
	Timeout time.Duration
	Retries int
	Overlap Overlap
	CatchUp time.Duration
	// WaitForStore is `on_store_down: wait`.
	WaitForStore bool
}

// Check is a watch on something, whose findings are alerts.
type Check struct {
	Name string
	Raises
	Every     time.Duration
	Type      string
	Check     plugins.Check
	Timeout   time.Duration
	Failures  int
	Successes int
}

// Heartbeat is a deadline that an outside job moves by pinging.
type Heartbeat struct {
	Name string
	Raises
	// A heartbeat has Every, counted from the last ping, or a Cron schedule.
	Every time.Duration
	Cron  scheduler.Schedule
	Grace time.Duration
	Early time.Duration
	// Timeout is how long a run may take after its start. With 0 it follows from the schedule.
	Timeout time.Duration
	Secret  string
}

// Source is a MongoDB collection into which applications insert alerts.
type Source struct {
	Name       string
	URI        string
	Database   string
	Collection string
	// Recipient is the name under which Belfry takes addressed messages.
	Recipient string
}

// Plugin is a program that serves types of notifiers and checks.
type Plugin struct {
	// Path is absolute.
	Path   string
	SHA256 string
	Env    map[string]string
}

// Ability is something that a token may do.
type Ability string

// The abilities.
const (
	CanRaise   Ability = "raise"
	CanRead    Ability = "read"
	CanOperate Ability = "operate"
)

// Token lets a caller in.
type Token struct {
	Name   string
	Secret string
	Can    []Ability
}
