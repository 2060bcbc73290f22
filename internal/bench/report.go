package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

type report struct {
	Setting []string `json:"setting"`
	Lines   []line   `json:"lines"`
}

// line is one measure of one row.
type line struct {
	Row     string `json:"row"`
	Work    string `json:"work"`
	Measure string `json:"measure"`
	Unit    string `json:"unit,omitempty"`
	Belfry  series `json:"belfry"`
	// Other has the figures of either Peer or Base.
	Other series `json:"other,omitzero"`
	Peer  string `json:"peer,omitempty"`
	Base  string `json:"base,omitempty"`
	// Ratio is Belfry's figure over the other.
	Ratio  float64 `json:"ratio,omitempty"`
	Target string  `json:"target,omitempty"`
	Met    string  `json:"met,omitempty"`
}

// series is one system's figures for a measure, over the repeats.
type series struct {
	Value   float64   `json:"value"`
	Samples []float64 `json:"samples"`
	Failed  int       `json:"failed_runs,omitempty"`
}

func (s *session) lines(rows []row) []line {
	var lines []line
	for _, r := range rows {
		other, peer := entrant{r.base, belfry}, ""
		if r.peer != nil {
			other, peer = entrant{r.name, r.peer}, r.peer.name
		}
		for _, g := range r.goals {
			l := line{Row: r.name, Work: r.title, Measure: g.name, Unit: g.unit, Peer: peer, Base: r.base, Target: g.target}
			l.Belfry, l.Other = gather(s.samples[entrant{r.name, belfry}], g.measure), gather(s.samples[other], g.measure)
			l.judge(g)
			lines = append(lines, l)
		}
	}
	return lines
}

func gather(trials []figures, m measure) series {
	var s series
	for _, trial := range trials {
		if value, ok := trial[m]; ok {
			s.Samples = append(s.Samples, value)
		} else {
			s.Failed++
		}
	}
	if s.Value = quantile(s.Samples, 0.5); m.fault {
		s.Value = quantile(s.Samples, 1)
	}
	return s
}

// quantile interpolates between the nearest values. That of none is 0.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	i, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(i)], sorted[min(int(i)+1, len(sorted)-1)]
	return low + part*(high-low)
}

func (l *line) judge(g goal) {
	if !g.fault && l.Other.Value > 0 {
		l.Ratio = l.Belfry.Value / l.Other.Value
	}
	switch {
	case g.met == nil:
	case l.Belfry.Failed > 0:
		l.Met = "no"
	case len(l.Belfry.Samples) == 0, g.relative && len(l.Other.Samples) == 0:
		l.Met = "unknown"
	case g.met(l.Belfry.Value, l.Other.Value):
		l.Met = "yes"
	default:
		l.Met = "no"
	}
}

func (r report) table(out io.Writer) {
	fmt.Fprintf(out, "- %s\n\n", strings.Join(r.Setting, "\n- "))
	fmt.Fprintln(out, "| Work | Measure | Belfry | Peer or base row | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
	for i, l := range r.Lines {
		work, other := "", l.Other.text(l.Unit)
		if i == 0 || r.Lines[i-1].Row != l.Row {
			work = l.Work + " (`" + l.Row + "`)"
		}
		if name := l.Peer + l.Base; name != "" {
			other = name + ": " + other
		} else {
			other = ""
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join([]string{work, l.Measure, l.Belfry.text(l.Unit), other, l.ratioText(), l.Target, l.Met}, " | "))
	}
}

func (l line) ratioText() string {
	switch {
	case l.Ratio == 0:
		return ""
	case l.Base != "":
		return number(l.Ratio) + "x"
	case l.Ratio > 1:
		return number(l.Ratio) + "x more"
	default:
		return number(1/l.Ratio) + "x less"
	}
}

func (s series) text(unit string) string {
	var parts []string
	if len(s.Samples) > 0 {
		parts = append(parts, strings.TrimSpace(number(s.Value)+" "+unit))
		if low, high := slices.Min(s.Samples), slices.Max(s.Samples); low != high {
			parts = append(parts, "("+number(low)+" to "+number(high)+")")
		}
	}
	if s.Failed > 0 {
		parts = append(parts, fmt.Sprintf("failed in %d of %d runs", s.Failed, s.Failed+len(s.Samples)))
	}
	if len(parts) == 0 {
		return "not run"
	}
	return strings.Join(parts, " ")
}

// number keeps three digits, or all that come before the point.
func number(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func (r report) save(jsonFile, plotFile string) error {
	var errs []error
	if jsonFile != "" {
		text, err := json.MarshalIndent(r, "", "  ")
		errs = append(errs, err, os.WriteFile(jsonFile, append(text, '\n'), 0o644))
	}
	if plotFile != "" {
		errs = append(errs, os.WriteFile(plotFile, plot(r.Lines), 0o644))
	}
	return errors.Join(errs...)
}
