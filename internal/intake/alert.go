// Package intake checks the alerts that senders hand in, and turns them into inputs for the engine.
package intake

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

// MaxLabels is how many labels an alert may have, and how many annotations.
const MaxLabels = 256

// Alert is an alert as /v1/alerts and sources take it.
type Alert struct {
	Name        string            `json:"name,omitempty" bson:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty" bson:"labels,omitempty"`
	Priority    string            `json:"priority,omitempty" bson:"priority,omitempty"`
	Summary     string            `json:"summary,omitempty" bson:"summary,omitempty"`
	Description string            `json:"description,omitempty" bson:"description,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty" bson:"annotations,omitempty"`
	URL         string            `json:"url,omitempty" bson:"url,omitempty"`
	Status      string            `json:"status,omitempty" bson:"status,omitempty"`
	Version     *int64            `json:"version,omitempty" bson:"version,omitempty"`
}

// Input checks the alert. Its error names the field and the cause.
func (a *Alert) Input() (alerts.Input, error) {
	return a.input(pairs(a.Labels), pairs(a.Annotations))
}

func pairs(m map[string]string) []labels.Label {
	list := make([]labels.Label, 0, len(m)+1)
	for name, value := range m {
		list = append(list, labels.Label{Name: name, Value: value})
	}
	return list
}

func (a *Alert) input(labelList, annotationList []labels.Label) (in alerts.Input, err error) {
	in = alerts.Input{Kind: alerts.Raise, Origin: alerts.FromSender}
	if in.Body, err = body(labelList, annotationList); err != nil {
		return in, err
	}
	in.Summary, in.Description, in.URL = cmp.Or(valid(a.Summary), in.Summary), cmp.Or(valid(a.Description), in.Description), valid(a.URL)

	switch name, label := valid(strings.TrimSpace(a.Name)), in.Name(); {
	case name == "" && label == "":
		return in, errors.New("name: an alert needs one")
	case name != "" && label != "" && name != label:
		return in, errors.New("name: it differs from the label alertname, which is the same thing")
	case label == "":
		in.Labels = in.Labels.With(labels.AlertName, name)
	}
	switch status := strings.TrimSpace(a.Status); {
	case strings.EqualFold(status, string(plugins.Resolved)):
		in.Kind = alerts.Resolve
	case status != "" && !strings.EqualFold(status, string(plugins.Firing)):
		return in, fmt.Errorf("status: %.40q is neither firing nor resolved", status)
	}
	if a.Priority != "" {
		if in.Priority, err = plugins.ParsePriority(a.Priority); err != nil {
			return in, fmt.Errorf("priority: %w", err)
		}
	}
	if a.Version != nil {
		if *a.Version < 0 {
			return in, errors.New("version: it must not be negative")
		}
		in.Version, in.Versioned = uint64(*a.Version), true
	}
	return in, nil
}

// body checks labels and annotations, and takes the summary and the description out of the latter.
func body(labelList, annotationList []labels.Label) (b alerts.Body, err error) {
	if err := cmp.Or(check("labels", labelList), check("annotations", annotationList)); err != nil {
		return b, err
	}
	others := annotationList[:0]
	for _, annotation := range annotationList {
		switch annotation.Name {
		case "summary":
			b.Summary = annotation.Value
		case "description":
			b.Description = annotation.Value
		default:
			others = append(others, annotation)
		}
	}
	b.Labels, b.Annotations = labels.New(labelList...), labels.New(others...)
	return b, nil
}

func check(field string, list []labels.Label) error {
	if len(list) > MaxLabels {
		return fmt.Errorf("%s: there are more than %d", field, MaxLabels)
	}
	for i, label := range list {
		if label.Name == "" {
			return fmt.Errorf("%s: one has an empty name", field)
		}
		list[i] = labels.Label{Name: valid(label.Name), Value: valid(label.Value)}
	}
	return nil
}

// valid spells out bytes that are not UTF-8, as \xfc. A garbled alert is better
// than none, and two that differ only in such bytes must stay apart.
func valid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out []byte
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			out = hex.AppendEncode(append(out, `\x`...), []byte{text[0]})
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(out)
}
