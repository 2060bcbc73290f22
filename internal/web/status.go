package web

import (
	"context"
	"fmt"
	"html/template"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/delivery"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/prose"
	"github.com/belfry-alerts/belfry/internal/selfwatch"
)

// maxLettersUnasked is how many dead letters the page lists without being asked.
// A list reads them all, and an open page is drawn again every few seconds.
const maxLettersUnasked = 500

type statusView struct {
	DeadLetters desk.Page[delivery.DeadLetter]
	// Unlisted says that they are only counted.
	Unlisted bool
	// Error says why they cannot be listed. The rest of the page needs no store.
	Error string
}

func (s *site) statusPage(r request) (answer, error) {
	var view statusView
	for _, notifier := range s.Engine.Delivery.Status() {
		view.DeadLetters.Total += notifier.DeadLetters
	}
	if view.Unlisted = view.DeadLetters.Total > maxLettersUnasked && r.field("letters") == ""; !view.Unlisted {
		var err error
		if view.DeadLetters, err = s.DeadLetters(r.Context(), "", r.paging()); err != nil {
			view.Error = s.explain(err)
		}
	}
	return page{template: "status", Section: "status", Title: "Belfry itself", Data: view}, nil
}

// troublesOf says what is wrong with Belfry, a sentence each.
func troublesOf(status *desk.Status, now time.Time) (troubles []string) {
	add := func(holds bool, format string, args ...any) {
		if holds {
			troubles = append(troubles, fmt.Sprintf(format, args...))
		}
	}
	add(!status.Store.DownSince.IsZero(), "The store went away %s.", relative(status.Store.DownSince, now))
	add(status.Store.DataDirError != "", "The data folder does not work.")
	add(status.Rules.Error != "", "The rules files are bad.")
	add(slices.ContainsFunc(status.Replicas, func(r selfwatch.Replica) bool { return r.RulesHash != status.Replicas[0].RulesHash }),
		"The replicas have different rules.")
	for _, n := range status.Notifiers {
		add(!n.FailingSince.IsZero(), "The notifier %s is failing.", n.Name)
		add(n.DeadLetters > 0, "The notifier %s has %s.", n.Name, prose.Count(n.DeadLetters, "dead letter"))
	}
	for _, plugin := range status.Plugins {
		add(!plugin.DownSince.IsZero(), "The plugin %s is down.", plugin.Path)
	}
	for _, source := range status.Sources {
		add(source.Trouble != "", "The source %s: %s.", source.Name, source.Trouble)
	}
	for _, loop := range status.Loops {
		add(loop.Stuck, "The loop %s makes no progress.", loop.Name)
	}
	return troubles
}

func notifierState(n delivery.NotifierStatus) template.HTML {
	switch {
	case !n.FailingSince.IsZero():
		return mark(bad, "Failing")
	case n.DeadLetters > 0:
		return mark(warn, prose.Count(n.DeadLetters, "dead letter"))
	case n.Type == "":
		return mark(warn, "Not in these rules")
	case n.LastSuccess.IsZero():
		return mark(idle, "Nothing sent from here")
	default:
		return mark(good, "Delivering")
	}
}

func deadLetterAction(act func(context.Context, desk.DeadLetterChoice) (int, error), notice string) handler {
	return func(r request) (answer, error) {
		_, err := act(r.Context(), desk.DeadLetterChoice{IDs: r.PostForm["id"], All: r.PostForm.Has("all"), By: r.who()})
		return redirect{"status#dead-letters", notice}, err
	}
}
