package checks

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	// MaxMeasurements is how many of a run's measurements are kept.
	MaxMeasurements = 20_000
	// A check's measurements are sampled every SampleEvery, SampleSize of them, and SamplesKept samples are kept.
	SampleEvery = time.Minute
	SampleSize  = 128
	SamplesKept = 240

	maxDescription = 4 << 10
)

// report is all that the last run saw.
type report struct {
	Replica, Output, Error string
	Descriptions           []description
	Measurements           []measurement
}

type description struct {
	Key  labels.Set
	Text string
}

type measurement struct {
	series
	Value float64
}

type series struct {
	Name   string
	Labels labels.Set
}

// sample is a run's largest measurements, kept for plots.
type sample struct {
	At           time.Time
	Measurements []measurement
}

func (r *report) Fields(c *codec.Codec) {
	codec.Text(c, &r.Replica)
	codec.Text(c, &r.Output)
	codec.Text(c, &r.Error)
	codec.List(c, &r.Descriptions, func(d *description, c *codec.Codec) {
		alerts.LabelsField(c, &d.Key)
		codec.Text(c, &d.Text)
	})
	codec.List(c, &r.Measurements, (*measurement).Fields)
}

func (s *sample) Fields(c *codec.Codec) {
	codec.Time(c, &s.At)
	codec.List(c, &s.Measurements, (*measurement).Fields)
}

func (m *measurement) Fields(c *codec.Codec) {
	codec.Text(c, &m.Name)
	alerts.LabelsField(c, &m.Labels)
	// Round numbers end in zero bits, so reversed they make short varints.
	number := bits.ReverseBytes64(math.Float64bits(m.Value))
	if codec.Int(c, &number); c.Reading() {
		m.Value = math.Float64frombits(bits.ReverseBytes64(number))
	}
}

func (r *report) describe(key labels.Set, text string) {
	if text != "" && len(r.Descriptions) < MaxFindings {
		r.Descriptions = append(r.Descriptions, description{key, alerts.Cut(text, maxDescription)})
	}
}

// cleanMeasurements leaves out what is not a finite number, which JSON cannot carry.
func cleanMeasurements(all []plugins.Measurement, clean func(string) string) []measurement {
	kept := make([]measurement, 0, min(len(all), MaxMeasurements))
	var list []labels.Label
	for _, m := range all {
		if math.IsNaN(m.Value) || math.IsInf(m.Value, 0) || len(kept) == MaxMeasurements {
			continue
		}
		list = list[:0]
		for name, value := range m.Labels {
			list = append(list, labels.Label{Name: name, Value: clean(value)})
		}
		kept = append(kept, measurement{series{m.Name, labels.New(list...)}, m.Value})
	}
	return kept
}

func cleanLabels(all map[string]string, clean func(string) string) map[string]string {
	cleaned := make(map[string]string, len(all))
	for name, value := range all {
		cleaned[name] = clean(value)
	}
	return cleaned
}

// sampleOf takes the largest values of each name in turn: the totals, and then the partitions that lag most.
func sampleOf(at time.Time, all []measurement) *sample {
	if len(all) <= SampleSize {
		return &sample{at, all}
	}
	type ranked struct {
		measurement
		rank int
	}
	list := make([]ranked, len(all))
	for i, m := range all {
		list[i].measurement = m
	}
	slices.SortStableFunc(list, func(a, b ranked) int { return cmp.Compare(b.Value, a.Value) })
	ranks := map[string]int{}
	for i := range list {
		list[i].rank = ranks[list[i].Name]
		ranks[list[i].Name]++
	}
	slices.SortStableFunc(list, func(a, b ranked) int { return a.rank - b.rank })
	s := &sample{At: at}
	for _, m := range list[:SampleSize] {
		s.Measurements = append(s.Measurements, m.measurement)
	}
	return s
}
