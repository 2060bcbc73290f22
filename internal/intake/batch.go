package intake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/go-faster/jx"

	"github.com/belfry-alerts/belfry/internal/alerts"
)

// MaxAlerts is how many alerts one request may hold.
const MaxAlerts = 200_000

var errTooMany = errors.New("a request may hold 200,000 alerts; send the rest in another")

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

var spareInputs = sync.Pool{New: func() any { return new([]alerts.Input) }}

// Release lets a later request use the batch's memory. Its Inputs must not be used again.
func (b *Batch) Release() {
	if size := cap(b.Inputs); size > 1 && size <= 1024 {
		clear(b.Inputs)
		spareInputs.Put(new(b.Inputs[:0]))
	}
}

func read(body []byte, one func(*reader) (alerts.Input, error)) (batch Batch, err error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	r := &reader{Decoder: jx.DecodeBytes(body)}
	each := func(*jx.Decoder) error {
		index := len(batch.Inputs) + len(batch.Refused)
		if index == MaxAlerts {
			return errTooMany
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
		batch.Inputs = slices.Grow(*spareInputs.Get().(*[]alerts.Input), min(bytes.Count(body, []byte(`"labels"`)), 4096))
		err = r.Arr(each)
	case jx.Object:
		err = each(r.Decoder)
	default:
		err = errors.New("the body must be a JSON object or a list of them")
	}
	switch {
	case errors.Is(err, errTooMany):
		return Batch{}, errTooMany
	case err != nil:
		return Batch{}, cmp.Or(CheckSyntax(body), err)
	case r.Next() == jx.Object:
		return Batch{}, errors.New("there is more after the first alert; put several in a list")
	case !errors.Is(r.Skip(), io.EOF):
		return Batch{}, cmp.Or(CheckSyntax(body), errors.New("there is more after the body's end"))
	}
	return batch, nil
}

// CheckSyntax says where a body stops being JSON.
func CheckSyntax(body []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage)))
	if !ok {
		return nil
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return errors.New("the body is empty")
	}
	before := body[:syntax.Offset]
	line, column := 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n')-1
	return fmt.Errorf("the body is not JSON in UTF-8: line %d, column %d: %w", line, column, syntax)
}
