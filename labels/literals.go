package labels

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// A regular expression is spelt out only up to this many texts, and a character
// class only up to this many characters.
const (
	maxExpansion = 1024
	maxClass     = 10
)

// expand lists every text that re matches, or returns nil if they are many.
func expand(re *syntax.Regexp) []string {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return []string{""}
	case syntax.OpLiteral:
		// The replacement character also matches any byte that is not UTF-8.
		if text := string(re.Rune); re.Flags&syntax.FoldCase == 0 && !strings.ContainsRune(text, utf8.RuneError) {
			return []string{text}
		}
	case syntax.OpCharClass:
		return expandClass(re.Rune)
	case syntax.OpCapture:
		return expand(re.Sub[0])
	case syntax.OpQuest:
		if texts := expand(re.Sub[0]); texts != nil {
			return append(texts, "")
		}
	case syntax.OpAlternate:
		return union(re.Sub, expand)
	case syntax.OpConcat:
		texts := []string{""}
		for _, sub := range re.Sub {
			texts = product(texts, expand(sub), maxExpansion)
		}
		return texts
	}
	return nil
}

func expandClass(ranges []rune) (texts []string) {
	for bounds := range slices.Chunk(ranges, 2) {
		for r := bounds[0]; r <= bounds[1]; r++ {
			if r >= utf8.RuneSelf || len(texts) == maxClass {
				return nil
			}
			texts = append(texts, string(r))
		}
	}
	return texts
}

// fragments lists texts of which every match of re contains one. The longer they
// are, the more they rule out; at worst there is only the empty text.
func fragments(re *syntax.Regexp) []string {
	texts := expand(re)
	switch {
	case texts != nil:
	case re.Op == syntax.OpCapture || re.Op == syntax.OpPlus:
		texts = fragments(re.Sub[0])
	case re.Op == syntax.OpAlternate:
		texts = union(re.Sub, fragments)
	case re.Op == syntax.OpConcat:
		texts = longestRun(re.Sub)
	}
	if texts == nil {
		return []string{""}
	}
	return texts
}

// longestRun picks the best fragments from parts that match one after another.
func longestRun(parts []*syntax.Regexp) []string {
	const maxRun = 16 // more would cost memory and rule out little more
	best, run := []string{""}, []string{""}
	for _, part := range parts {
		texts := expand(part)
		if run = product(run, texts, maxRun); run != nil {
			texts = run
		} else if run = texts; texts == nil {
			run, texts = []string{""}, fragments(part)
		}
		if shortest(texts) > shortest(best) {
			best = texts
		}
	}
	return best
}

func shortest(texts []string) int {
	return len(slices.MinFunc(texts, func(a, b string) int { return len(a) - len(b) }))
}

func union(parts []*syntax.Regexp, list func(*syntax.Regexp) []string) (all []string) {
	for _, part := range parts {
		texts := list(part)
		if all = append(all, texts...); texts == nil || len(all) > maxExpansion {
			return nil
		}
	}
	return all
}

// product joins each head to each tail, or returns nil if that gives too much text.
func product(heads, tails []string, limit int) (texts []string) {
	size := 0
	for _, head := range heads {
		for _, tail := range tails {
			if size += len(head) + len(tail); len(texts) == limit || size > maxTextBytes {
				return nil
			}
			texts = append(texts, head+tail)
		}
	}
	return texts
}

// trimAnchors drops the ^ and $ that people add to what is anchored anyway.
func trimAnchors(re *syntax.Regexp) *syntax.Regexp {
	if re.Op != syntax.OpConcat {
		return re
	}
	parts := re.Sub
	if parts[0].Op == syntax.OpBeginText {
		parts = parts[1:]
	}
	if last := len(parts) - 1; last >= 0 && parts[last].Op == syntax.OpEndText {
		parts = parts[:last]
	}
	return &syntax.Regexp{Op: syntax.OpConcat, Sub: parts}
}

// instructions estimates the size of re when compiled, without compiling it.
func instructions(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += instructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}
