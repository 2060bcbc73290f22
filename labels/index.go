package labels

import (
	"slices"
	"strings"
)

// Index finds which of many lists of matchers a set meets, without trying each.
// Once built, it is safe for concurrent readers.
//
// It is a tree that branches on the values that matchers demand, in order of
// label name. Where a branch ends, regular expressions are filed under a piece of
// text that their matches contain. The tree only rules entries out: what is left
// is tried in full.
type Index[T any] struct {
	root    node
	entries []entry[T]
}

type entry[T any] struct {
	matchers Matchers
	value    T
}

// NewIndex returns an empty index.
func NewIndex[T any]() *Index[T] { return &Index[T]{} }

// Add files a value under matchers, which must not change afterwards.
func (x *Index[T]) Add(matchers Matchers, value T) {
	id := int32(len(x.entries))
	x.entries = append(x.entries, entry[T]{matchers, value})
	exact, partial := plan(matchers)
	x.root.add(id, exact, partial)
}

// Matching appends the values whose matchers the set meets, in the order added.
func (x *Index[T]) Matching(set Set, into []T) []T {
	var room [256]int32
	ids := x.root.candidates(set, set.packed, room[:0])
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if e := &x.entries[id]; e.matchers.Matches(set) {
			into = append(into, e.value)
		}
	}
	return into
}

// demand says that a label's value must be, or must contain, one of some texts.
type demand struct {
	name  string
	texts []string
}

// plan picks the demands under which to file matchers: exact ones in order of
// name, and the most telling partial one, if there is any.
func plan(matchers Matchers) (exact []demand, partial *demand) {
	for _, m := range matchers {
		switch {
		case m.Op == NotEqual || m.Op == NotRegexp || m.MatchesValue(""):
		case m.Op == Equal:
			exact = append(exact, demand{m.Name, []string{m.Value}})
		case m.pattern.values != nil:
			exact = append(exact, demand{m.Name, m.pattern.values})
		case partial == nil || shortest(m.pattern.fragments) > shortest(partial.texts):
			partial = &demand{m.Name, m.pattern.fragments}
		}
	}
	slices.SortFunc(exact, func(a, b demand) int { return strings.Compare(a.name, b.name) })
	exact = slices.CompactFunc(exact, func(a, b demand) bool { return a.name == b.name })

	// Alternatives multiply, so only as many demands are kept as fit in maxExpansion branches.
	branches := 1
	tooWide := func(d demand) bool {
		if branches*len(d.texts) > maxExpansion {
			return true
		}
		branches *= len(d.texts)
		return false
	}
	if exact = slices.DeleteFunc(exact, tooWide); partial != nil && (tooWide(*partial) || len(exact) > 0 && branches > 64) {
		partial = nil
	}
	return exact, partial
}

type node struct {
	ids      []int32
	children map[string]map[string]*node // by label name, then value
	partial  map[string]*trie            // by label name
}

func (n *node) add(id int32, exact []demand, partial *demand) {
	switch {
	case len(exact) > 0:
		byValue := ensure(&n.children, exact[0].name, func() map[string]*node { return nil })
		for _, value := range exact[0].texts {
			ensure(&byValue, value, func() *node { return &node{} }).add(id, exact[1:], partial)
		}
		n.children[exact[0].name] = byValue
	case partial != nil:
		root := ensure(&n.partial, partial.name, func() *trie { return &trie{} })
		for _, fragment := range partial.texts {
			root.add(id, fragment)
		}
	default:
		n.ids = append(n.ids, id)
	}
}

func ensure[V any](m *map[string]V, key string, create func() V) V {
	if *m == nil {
		*m = map[string]V{}
	}
	if _, found := (*m)[key]; !found {
		(*m)[key] = create()
	}
	return (*m)[key]
}

// candidates appends the entries at and below n that the set may meet. Only the
// packed labels in rest can lead further down.
func (n *node) candidates(set Set, rest string, ids []int32) []int32 {
	ids = append(ids, n.ids...)
	var name, value string
	for all := set.packed; n.partial != nil && all != ""; {
		name, all = cutText(all)
		value, all = cutText(all)
		if root := n.partial[name]; root != nil {
			ids = root.within(value, ids)
		}
	}
	for n.children != nil && rest != "" {
		name, rest = cutText(rest)
		value, rest = cutText(rest)
		if child := n.children[name][value]; child != nil {
			ids = child.candidates(set, rest, ids)
		}
	}
	return ids
}

// trie holds entries under fragments of text, byte by byte.
type trie struct {
	ids   []int32
	bytes []byte
	next  []*trie
}

func (t *trie) add(id int32, fragment string) {
	const maxDepth = 48 // bounds the work for each byte of a value
	for _, b := range []byte(fragment[:min(len(fragment), maxDepth)]) {
		i := slices.Index(t.bytes, b)
		if i < 0 {
			i, t.bytes, t.next = len(t.bytes), append(t.bytes, b), append(t.next, &trie{})
		}
		t = t.next[i]
	}
	t.ids = append(t.ids, id)
}

// within appends the entries whose fragment occurs in value.
func (t *trie) within(value string, ids []int32) []int32 {
	ids = append(ids, t.ids...)
	seen := make([]*trie, 0, 32)
	for start := range len(value) {
		for at, end := t, start; end < len(value); end++ {
			i := slices.Index(at.bytes, value[end])
			if i < 0 {
				break
			}
			if at = at.next[i]; at.ids != nil && !slices.Contains(seen, at) {
				seen, ids = append(seen, at), append(ids, at.ids...)
			}
		}
	}
	return ids
}
