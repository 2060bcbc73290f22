// Package bench measures Belfry and its peers from outside. A row names some work
// and its goals; a trial is one system doing that work once, freshly started.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// Options say what to run, and where to put more than the table.
type Options struct {
	// The programs' paths. Without one, Belfry is built and a peer is left out.
	Belfry, Alertmanager, Dkron, Gatus string
	SkipPeers                          bool
	// Rows is empty for all of them.
	Rows   []string
	Scale  float64
	Repeat int
	// JSON and Plot are files, and Profile is a folder. Each may be empty.
	JSON, Plot, Profile string
}

// Rows describes each row in a line that starts with its name.
func Rows() []string {
	var lines []string
	for _, r := range allRows() {
		lines = append(lines, fmt.Sprintf("%-14s %s", r.name, r.title))
	}
	return lines
}

// session is one run of the benchmark.
type session struct {
	Options
	dir      string
	progress io.Writer
	paths    map[*system]string
	relay    string
	samples  map[entrant][]figures
	failures []error
}

// entrant is a system in a row.
type entrant struct {
	row    string
	system *system
}

// Run runs the rows and writes the table to out. A missed target is no error, but a
// trial that could not finish is one, after the other rows have run.
func Run(ctx context.Context, options Options, out, progress io.Writer) error {
	if !(options.Scale > 0 && options.Scale <= 100) || options.Repeat < 1 {
		return errors.New("the scale must be above 0 and at most 100, and repeat at least 1")
	}
	rows, err := choose(options.Rows)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &session{Options: options, dir: dir, progress: progress, paths: map[*system]string{}, samples: map[entrant][]figures{}}
	setting, err := s.prepare(ctx, rows)
	if err != nil {
		return err
	}
	// Repeats are interleaved, so that a machine that drifts affects all systems alike.
	for range s.Repeat {
		for _, r := range rows {
			s.sample(ctx, r, belfry)
			s.sample(ctx, r, r.peer)
		}
	}
	result := report{Setting: setting, Lines: s.lines(rows)}
	result.table(out)
	return errors.Join(append(s.failures, result.save(s.JSON, s.Plot), ctx.Err())...)
}

// choose returns the named rows, with those that they are held against.
func choose(names []string) ([]row, error) {
	rows := allRows()
	if len(names) == 0 {
		return rows, nil
	}
	wanted := map[string]bool{}
	for _, name := range names {
		i := slices.IndexFunc(rows, func(r row) bool { return strings.EqualFold(r.name, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("there is no row %q: --help lists them", name)
		}
		wanted[rows[i].name], wanted[rows[i].base] = true, true
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !wanted[r.name] }), nil
}

func (s *session) sample(ctx context.Context, r row, of *system) {
	if s.paths[of] == "" || ctx.Err() != nil {
		return
	}
	fmt.Fprintf(s.progress, "%s: %s\n", r.name, of.name)
	result, err := s.try(ctx, r, of)
	if err != nil {
		s.failures = append(s.failures, fmt.Errorf("%s, %s: %w", r.name, of.name, err))
		fmt.Fprintf(s.progress, "  failed: %.200s\n", err)
		result = nil
	}
	who := entrant{r.name, of}
	s.samples[who] = append(s.samples[who], result)
}
