package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/scheduler"
)

const typedJobTimeout = 10 * time.Minute

func (l *loader) buildJobs() {
	entries := l.entries("jobs", l.checkSettings)
	known := l.collectURLNames(entries)
	l.rules.Jobs = make([]Job, len(entries))
	for i, entry := range entries {
		l.rules.Jobs[i] = l.job(entry)
		checkKnown(l, entry.field("after"), "job", known)
	}
	l.refuseCycles(entries, known)
}

func (l *loader) job(entry *value) Job {
	job := Job{
		Name:         get[string](entry, "name"),
		Raises:       l.raises(entry),
		Schedule:     l.cron(entry),
		After:        get[string](entry, "after"),
		Run:          get[string](entry, "run"),
		Env:          l.env(entry),
		Dir:          cmp.Or(get[string](entry, "dir"), entry.file.dir),
		Timeout:      get[time.Duration](entry, "timeout"),
		Retries:      get[int](entry, "retries"),
		Overlap:      Overlap(get[string](entry, "overlap")),
		CatchUp:      get[time.Duration](entry, "catch_up"),
		WaitForStore: get[string](entry, "on_store_down") == "wait",
	}
	if every := entry.field("every"); every.sound() {
		job.Schedule = scheduler.Every(as[time.Duration](every))
	}
	if run := entry.field("run"); run.sound() && strings.TrimSpace(job.Run) == "" {
		l.fail(run, "must not be empty")
	}
	if job.Type, job.Check = l.check(entry); entry.has("type") && !entry.has("timeout") {
		job.Timeout = typedJobTimeout
	}
	return job
}

// refuseCycles visits each job once, following `after` until it meets one seen before.
func (l *loader) refuseCycles(entries []*value, known names) {
	seen := map[*value]bool{}
	for _, entry := range entries {
		var chain []*value
		for ; entry != nil && !seen[entry]; entry = known[get[string](entry, "after")] {
			seen[entry], chain = true, append(chain, entry)
		}
		start := slices.Index(chain, entry)
		if start < 0 {
			continue
		}
		var cycle []string
		for _, job := range append(chain[start:], entry) {
			cycle = append(cycle, get[string](job, "name"))
		}
		l.fail(entry.field("after"), "these jobs would wait for each other for ever: %.500s", strings.Join(cycle, " after "))
	}
}

func (l *loader) buildChecks() {
	entries := l.entries("checks", l.checkSettings)
	l.collectURLNames(entries)
	for _, entry := range entries {
		check := Check{
			Name:      get[string](entry, "name"),
			Raises:    l.raises(entry),
			Every:     get[time.Duration](entry, "every"),
			Timeout:   get[time.Duration](entry, "timeout"),
			Failures:  get[int](entry, "failures"),
			Successes: get[int](entry, "successes"),
		}
		check.Type, check.Check = l.check(entry)
		l.rules.Checks = append(l.rules.Checks, check)
	}
}

func (l *loader) check(entry *value) (typeName string, check plugins.Check) {
	t, known := typeOf(l, entry, "check type", l.checkTypes)
	if !known {
		return "", nil
	}
	return t.Name, construct(l, entry, t.New)
}

func (l *loader) buildHeartbeats() {
	entries := l.entries("heartbeats", nil)
	l.collectURLNames(entries)
	for _, entry := range entries {
		if name := entry.field("name"); name.sound() && strings.ContainsFunc(as[string](name), needsEscaping) {
			l.fail(name, "is typed into ping URLs, so it may hold only the letters A to Z, digits and - _ . ~")
		}
		l.rules.Heartbeats = append(l.rules.Heartbeats, Heartbeat{
			Name:    get[string](entry, "name"),
			Raises:  l.raises(entry),
			Every:   get[time.Duration](entry, "every"),
			Cron:    l.cron(entry),
			Grace:   get[time.Duration](entry, "grace"),
			Early:   get[time.Duration](entry, "early"),
			Timeout: get[time.Duration](entry, "timeout"),
			Secret:  l.credential(entry),
		})
	}
}

func needsEscaping(r rune) bool { return !isWordRune(r) && !strings.ContainsRune("-.~", r) }

func (l *loader) raises(entry *value) Raises {
	for _, label := range entry.field("labels").all() {
		switch err := checkName(kindLabel, label.name); {
		case err != nil:
			l.problems.add(label.at, "labels: a name %v", err)
		case label.name == labels.AlertName || label.name == entry.name:
			l.fail(label, "Belfry sets this label itself")
		case label.name == labels.Priority:
			l.problems.add(label.at, `"priority" belongs beside "labels", not under it`)
		}
	}
	return Raises{
		Labels:   labels.FromMap(entry.field("labels").textMap()),
		Priority: plugins.Priority(get[string](entry, "priority")),
	}
}

func (l *loader) env(entry *value) map[string]string {
	for _, variable := range entry.field("env").all() {
		if variable.name == "" || strings.ContainsAny(variable.name, "=\x00") {
			l.problems.add(variable.at, "env: write each variable as NAME: value")
		}
	}
	return entry.field("env").textMap()
}

// cron returns an entry's cron schedule, or nil.
func (l *loader) cron(entry *value) scheduler.Schedule {
	v := entry.field("cron")
	if !v.sound() {
		return nil
	}
	zone := l.zoneOf(entry)
	schedule, err := scheduler.ParseCron(as[string](v), zone)
	if err != nil {
		l.refuse(v, err)
		return nil
	}
	if scheduler.EitherDay(schedule) {
		l.warnings.add(v.at, "cron: with both a day of the month and a day of the week, either one is enough; the next runs are %s", nextRuns(schedule, zone))
	}
	return schedule
}

func nextRuns(schedule scheduler.Schedule, zone *time.Location) string {
	runs, t := make([]string, 3), time.Now()
	for i := range runs {
		t = schedule.Next(t)
		runs[i] = t.In(zone).Format("Mon 2 Jan 2006 15:04")
	}
	return fmt.Sprintf("%s (%s)", strings.Join(runs, ", "), zone)
}
