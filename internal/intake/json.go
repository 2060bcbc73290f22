package intake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
)

// MaxAlerts is how many alerts one request may hold.
const MaxAlerts = 200_000

// Batch is a request's alerts. A bad one does not stop its neighbours.
type Batch struct {
	// Inputs holds the good alerts, in order.
	Inputs []alerts.Input
	// Refused holds the bad ones, in order.
	Refused []Refusal
}

// Err sums up the refusals, and is nil if there are none.
func (b *Batch) Err() error {
	switch total := len(b.Inputs) + len(b.Refused); {
	case len(b.Refused) == 0:
		return nil
	case total == 1:
		return b.Refused[0].Err
	default:
		return fmt.Errorf("%d of %d alerts were refused and the others accepted; the first is at index %d: %w",
			len(b.Refused), total, b.Refused[0].Index, b.Refused[0].Err)
	}
}

// Refusal is why the alert at an index of the request is bad.
type Refusal struct {
	Index int
	Err   error
}

// Native reads the body of POST /v1/alerts. An error means that it is no JSON object or list at all.
func Native(body []byte) (Batch, error) { return read(body, (*reader).native) }

// Prometheus reads the body of POST /api/v2/alerts.
func Prometheus(body []byte, now time.Time) (Batch, error) {
	return read(body, func(r *reader) (alerts.Input, error) { return r.prometheus(now) })
}

// reader decodes one alert after another. Its methods return only errors of
// syntax, and note other mistakes in bad, so that the rest can still be read.
type reader struct {
	*jx.Decoder
	labels, annotations []labels.Label
	// text holds the present alert's labels and annotations until they are packed.
	text  strings.Builder
	chunk int
	bad   error
}

func read(body []byte, one func(*reader) (alerts.Input, error)) (batch Batch, err error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	r := &reader{Decoder: jx.DecodeBytes(body)}
	each := func(*jx.Decoder) error {
		index := len(batch.Inputs) + len(batch.Refused)
		if index == MaxAlerts {
			return fmt.Errorf("a request may hold %d alerts", MaxAlerts)
		}
		r.labels, r.annotations, r.bad = r.labels[:0], r.annotations[:0], nil
		in, err := one(r)
		if r.bad != nil {
			batch.Refused = append(batch.Refused, Refusal{index, r.bad})
		} else {
			batch.Inputs = append(batch.Inputs, in)
		}
		return err
	}
	switch r.Next() {
	case jx.Array:
		batch.Inputs = make([]alerts.Input, 0, min(len(body)/200+1, 512))
		err = r.Arr(each)
	case jx.Object:
		err = each(r.Decoder)
	default:
		return batch, errors.New("the body must be a JSON object or a list of them, in UTF-8")
	}
	if err == nil && !errors.Is(r.Skip(), io.EOF) {
		err = errors.New("there is more after the end; put several alerts in a list")
	}
	if err != nil {
		return Batch{}, syntaxError(body, err)
	}
	return batch, nil
}

// syntaxError has the standard library say where, since it words that for people.
func syntaxError(body []byte, err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage)))
	if !ok {
		return err
	}
	before := body[:syntax.Offset]
	line, column := 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n')-1
	return fmt.Errorf("the body is not JSON: line %d, column %d: %w", line, column, syntax)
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
	var url string
	err := r.object("an alert", func(key []byte) error {
		switch string(key) {
		case "labels":
			return r.pairs("labels", &r.labels)
		case "annotations":
			return r.pairs("annotations", &r.annotations)
		case "startsAt":
			return r.time("startsAt", &in.StartsAt)
		case "endsAt":
			return r.time("endsAt", &in.EndsAt)
		case "generatorURL":
			return r.scalar("generatorURL", &url)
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
	in.URL, r.bad = valid(url), cmp.Or(r.bad, bad)
	return in, err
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

func (r *reader) scalar(field string, into *string) error {
	text, ok, err := r.scalarBytes()
	if !ok {
		return r.refuse(fmt.Errorf("%s: it must be a text", field))
	}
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
	if version, bad := strconv.ParseInt(text, 10, 64); bad == nil {
		*into = &version
	} else if text != "" {
		r.bad = cmp.Or(r.bad, fmt.Errorf("version: %.40q is not a whole number below 2^63", text))
	}
	return err
}

// time leaves a time zero if it is the zero time, which is how amtool says "not given".
func (r *reader) time(field string, into *time.Time) error {
	text, ok, err := r.scalarBytes()
	if !ok {
		return r.refuse(fmt.Errorf("%s: it must be a text", field))
	}
	if len(text) > 0 && into.UnmarshalText(text) != nil {
		r.bad = cmp.Or(r.bad, fmt.Errorf("%s: %.40q is not a time such as 2030-01-31T12:00:00Z", field, text))
	}
	if *into = into.UTC(); into.Unix() <= 0 {
		*into = time.Time{}
	}
	return err
}
