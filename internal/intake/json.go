package intake

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
)

// reader decodes one alert after another. Its methods return only errors of
// syntax, and note other mistakes in bad, so that the rest can still be read.
type reader struct {
	*jx.Decoder
	labels, annotations []labels.Label
	// text holds the present alert's labels and annotations until they are packed.
	text  strings.Builder
	chunk int
	// url is the last alert's, which the next one from Prometheus mostly shares.
	url string
	bad error
}

func (r *reader) native() (alerts.Input, error) {
	var a Alert
	texts := map[string]*string{"name": &a.Name, "priority": &a.Priority, "summary": &a.Summary, "description": &a.Description, "url": &a.URL, "status": &a.Status}
	err := r.object("an alert", func(key []byte) error {
		switch field := strings.ToLower(string(key)); {
		case texts[field] != nil:
			return r.scalar(field, texts[field])
		case field == "labels":
			return r.pairs(field, &r.labels)
		case field == "annotations":
			return r.pairs(field, &r.annotations)
		case field == "version":
			return r.version(&a.Version)
		}
		// A field that is dropped might be the one that tells two alerts apart, or says "resolved".
		return r.refuse(fmt.Errorf("%.40q is not a field; the fields are name, labels, priority, summary, description, annotations, url, status and version", key))
	})
	in, bad := a.input(r.labels, r.annotations)
	r.bad = cmp.Or(r.bad, bad)
	return in, err
}

func (r *reader) prometheus(now time.Time) (alerts.Input, error) {
	in := alerts.Input{Kind: alerts.Refresh, Origin: alerts.FromPrometheus}
	var url []byte
	err := r.object("an alert", func(key []byte) error {
		switch {
		case is(key, "labels"):
			return r.pairs("labels", &r.labels)
		case is(key, "annotations"):
			return r.pairs("annotations", &r.annotations)
		case is(key, "startsAt"):
			return r.time("startsAt", &in.StartsAt)
		case is(key, "endsAt"):
			return r.time("endsAt", &in.EndsAt)
		case is(key, "generatorURL"):
			return r.field("generatorURL", &url)
		}
		return r.Skip()
	})
	var bad error
	switch in.Body, bad = body(r.labels, r.annotations); {
	case bad != nil:
	case in.Labels.IsEmpty():
		bad = errors.New("labels: an alert needs at least one")
	case !in.EndsAt.IsZero() && in.EndsAt.Before(in.StartsAt):
		bad = errors.New("endsAt: it is before startsAt")
	case !in.EndsAt.IsZero() && !in.EndsAt.After(now):
		in.Kind = alerts.Resolve
	}
	if string(url) != r.url {
		r.url = valid(string(url))
	}
	in.URL, r.bad = r.url, cmp.Or(r.bad, bad)
	return in, err
}

// is compares a key with a field's name in any letter case, as Alertmanager does.
func is(key []byte, field string) bool {
	return string(key) == field || len(key) == len(field) && bytes.EqualFold(key, []byte(field))
}

// refuse notes a mistake and passes over the value.
func (r *reader) refuse(bad error) error {
	r.bad = cmp.Or(r.bad, bad)
	return r.Skip()
}

func (r *reader) object(what string, field func(key []byte) error) error {
	switch r.Next() {
	case jx.Object:
		return r.ObjBytes(func(_ *jx.Decoder, key []byte) error { return field(key) })
	case jx.Null:
		return r.Null()
	default:
		return r.refuse(fmt.Errorf("%s must be an object", what))
	}
}

func (r *reader) pairs(field string, list *[]labels.Label) error {
	return r.object(field, func(key []byte) error {
		if len(*list) > MaxLabels {
			return r.Skip()
		}
		label := labels.Label{Name: r.keep(key)}
		value, ok, err := r.scalarBytes()
		if !ok {
			return r.refuse(fmt.Errorf("%s: %.40q must be a text, a number or a boolean", field, label.Name))
		}
		label.Value = r.keep(value)
		*list = append(*list, label)
		return err
	})
}

// keep copies a text out of the decoder. Many share one allocation.
func (r *reader) keep(text []byte) string {
	if r.text.Cap()-r.text.Len() < len(text) {
		r.text = strings.Builder{}
		r.text.Grow(max(len(text), min(2*r.chunk, 16<<10), 256))
		r.chunk = r.text.Cap()
	}
	r.text.Write(text)
	return r.text.String()[r.text.Len()-len(text):]
}

func (r *reader) field(field string, into *[]byte) (err error) {
	var ok bool
	if *into, ok, err = r.scalarBytes(); !ok {
		return r.refuse(fmt.Errorf("%s: it must be a text", field))
	}
	return err
}

func (r *reader) scalar(field string, into *string) error {
	var text []byte
	err := r.field(field, &text)
	*into = string(text)
	return err
}

// scalarBytes reads a text, or a number or a boolean as it is written. It reads nothing else.
func (r *reader) scalarBytes() (text []byte, ok bool, err error) {
	switch r.Next() {
	case jx.String:
		text, err = r.StrBytes()
	case jx.Number, jx.Bool:
		text, err = r.Raw()
		text = bytes.TrimSpace(text)
	case jx.Null:
		err = r.Null()
	default:
		return nil, false, nil
	}
	return text, true, err
}

func (r *reader) version(into **int64) error {
	var text string
	err := r.scalar("version", &text)
	if version, bad := strconv.ParseInt(strings.TrimSpace(text), 10, 64); bad == nil {
		*into = &version
	} else if text != "" {
		r.bad = cmp.Or(r.bad, fmt.Errorf("version: %.40q is not a whole number below 2^63", text))
	}
	return err
}

func (r *reader) time(field string, into *time.Time) error {
	var text []byte
	var bad error
	err := r.field(field, &text)
	if *into, bad = parseTime(text); bad != nil {
		r.bad = cmp.Or(r.bad, fmt.Errorf("%s: %w", field, bad))
	}
	return err
}
