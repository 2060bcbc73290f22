package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// String returns file:line:column, or just the file if the whole of it is meant.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// String returns the problem as file:line:column: cause.
func (p Problem) String() string { return p.Position.String() + ": " + p.Cause }

// Problems is the error of a failed load: every mistake, in order of place.
type Problems []Problem

// Error returns the problems, one per line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

func (ps *Problems) add(at Position, format string, args ...any) {
	cause := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	*ps = append(*ps, Problem{at, cause})
}

// sorted also drops repeats, since a mistake under an anchor is met at each use.
func (ps Problems) sorted() Problems {
	slices.SortFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Cause, b.Cause))
	})
	return slices.Compact(ps)
}

// likely returns the known word that was probably meant, or "".
func likely(word string, known []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(1+len(word)/4, 3)
	for _, candidate := range known {
		if max(len(word)-len(candidate), len(candidate)-len(word)) > limit {
			continue
		}
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if distance == 2 && sameLetters(word, lower) {
			distance = 1
		}
		if distance <= limit {
			best, limit = candidate, distance-1
		}
	}
	return best
}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}

// advice ends a message about an unknown word with the likely one, or with the choices.
func advice(word string, known []string) string {
	const maxListed = 20
	if meant := likely(word, known); meant != "" {
		return fmt.Sprintf(": did you mean %q?", meant)
	}
	if len(known) == 0 || len(known) > maxListed {
		return ""
	}
	return ": use " + oneOf(known)
}

// oneOf joins words as in "a, b or c".
func oneOf(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
