package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/client"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/labels"
)

const (
	shortestPrefix = 4
	maxCandidates  = 20
)

// The states in which to look for an alert, in order.
var (
	firingOnly    = []string{desk.StateFiring}
	firingOrEnded = []string{desk.StateFiring, desk.StateEnded}
)

func isMatcher(arg string) bool { return strings.Contains(arg, "=") || strings.Contains(arg, "!~") }

func mayBeID(word string) bool {
	return len(word) >= shortestPrefix && len(word) <= 16 && strings.Trim(word, "0123456789abcdef") == ""
}

// parseMatchers splits arguments into matchers and plain words.
func parseMatchers(args []string) (match labels.Matchers, words []string, err error) {
	for _, arg := range args {
		if !isMatcher(arg) {
			words = append(words, arg)
			continue
		}
		more, err := labels.ParseMatchers(arg)
		if err != nil {
			return nil, nil, fmt.Errorf("%.100s: %w", arg, err)
		}
		match = append(match, more...)
	}
	return match, words, nil
}

func equalTo(set labels.Set) (match labels.Matchers) {
	for name, value := range set.All() {
		match = append(match, labels.Matcher{Name: name, Op: labels.Equal, Value: value})
	}
	return match
}

// findAlert returns the one alert that ID, or NAME [label=value...], stands for.
func (s *session) findAlert(ctx context.Context, args []string, states []string) (alerts.ID, error) {
	if len(args) == 1 && alerts.IsID(args[0]) {
		return alerts.ID(args[0]), nil
	}
	name, rest := args[0], args[1:]
	if isMatcher(name) {
		name, rest = "", args
	}
	pairs, err := parsePairs(rest)
	if err != nil {
		return "", fmt.Errorf("label %w", err)
	}
	found, err := s.alertsNamed(ctx, name, pairs, states)
	if err == nil && len(found.Items) == 0 && len(args) == 1 && mayBeID(name) {
		found, err = s.alertsWithPrefix(ctx, name, states)
	}
	switch asked := strings.Join(args, " "); {
	case err != nil:
		return "", err
	case len(found.Items) == 0:
		return "", fmt.Errorf("no %s alert fits %s; `belfry alerts` lists them", strings.Join(states, " or "), asked)
	case len(found.Items) > 1:
		return "", s.ambiguous(asked, found)
	}
	return found.Items[0].ID, nil
}

// alertIfID returns the firing alert whose id starts with a word, or nil if the word is to be taken as a name.
func (s *session) alertIfID(ctx context.Context, word string) (*desk.Alert, error) {
	if !mayBeID(word) {
		return nil, nil
	}
	named, err := s.alertsNamed(ctx, word, nil, firingOnly)
	if len(named.Items) > 0 || client.StatusOf(err) == http.StatusForbidden && !alerts.IsID(word) {
		return nil, nil
	}
	switch found, err := s.alertsWithPrefix(ctx, word, firingOnly); {
	case err != nil:
		return nil, err
	case len(found.Items) > 1:
		return nil, s.ambiguous(word, found)
	case len(found.Items) == 1:
		return &found.Items[0], nil
	case alerts.IsID(word):
		return nil, fmt.Errorf("no firing alert has the id %s; `belfry why %[1]s` tells what became of it", word)
	}
	return nil, nil
}

// alertsNamed looks no further than the first state that has any.
func (s *session) alertsNamed(ctx context.Context, name string, pairs map[string]string, states []string) (found desk.Page[desk.Alert], err error) {
	set := labels.FromMap(pairs)
	if name != "" {
		set = set.With(labels.AlertName, name)
	}
	if set.IsEmpty() {
		return found, nil
	}
	for _, state := range states {
		found, err = alertList.fetch(ctx, s, url.Values{"match": {equalTo(set).String()}, "state": {state}}, maxCandidates)
		if err != nil || len(found.Items) > 0 {
			break
		}
	}
	return found, err
}

func (s *session) alertsWithPrefix(ctx context.Context, prefix string, states []string) (found desk.Page[desk.Alert], err error) {
	for _, state := range states {
		page, err := alertList.fetch(ctx, s, url.Values{"search": {prefix}, "state": {state}}, client.All)
		if err != nil {
			return found, err
		}
		// A search also finds the word in labels and summaries.
		found.Items = append(found.Items, slices.DeleteFunc(page.Items, func(a desk.Alert) bool { return !strings.HasPrefix(string(a.ID), prefix) })...)
	}
	found.Total = len(found.Items)
	return found, nil
}

func (s *session) ambiguous(asked string, found desk.Page[desk.Alert]) error {
	s.errs.line("%d alerts fit %s; give an id, or more labels:", found.Total, asked)
	s.errs.table(alertList.table(found.Items))
	return exitCode(1)
}

func (s *session) completeAlerts() {
	alertList.completes(s, func(a desk.Alert) string { return a.Name })
}
