// Package labels holds sets of labels and the matchers that select them.
package labels

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The labels that Belfry itself reads.
const (
	AlertName = "alertname"
	Priority  = "priority"
	Severity  = "severity"
)

// Label is a name and its value.
type Label struct{ Name, Value string }

// Set is an immutable set of labels, sorted by name and packed into one string,
// so that it compares with == and costs one allocation. An empty value is the
// same as an absent label.
type Set struct{ packed string }

// New builds a set, sorting list in place. The last value of a name counts.
func New(list ...Label) Set {
	slices.SortStableFunc(list, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
	buf := make([]byte, 0, 256)
	for i, label := range list {
		if i+1 == len(list) || list[i+1].Name != label.Name {
			buf = appendLabel(buf, label.Name, label.Value)
		}
	}
	return Set{string(buf)}
}

// FromMap builds a set from a map.
func FromMap(m map[string]string) Set {
	list := make([]Label, 0, len(m))
	for name, value := range m {
		list = append(list, Label{name, value})
	}
	return New(list...)
}

// Unpack is the inverse of Packed. Damaged input reads as the labels before the damage.
func Unpack(packed string) Set { return Set{packed} }

// Packed returns the set's stored form, which is the same for equal sets.
func (s Set) Packed() string { return s.packed }

// IsEmpty reports whether the set has no label.
func (s Set) IsEmpty() bool { return s.packed == "" }

// All yields the labels in order of name.
func (s Set) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := s.packed; rest != ""; {
			var name, value string
			name, rest = cutText(rest)
			value, rest = cutText(rest)
			if value == "" || !yield(name, value) {
				return
			}
		}
	}
}

// Get returns a label's value, or "" if it is absent.
func (s Set) Get(name string) string {
	for n, value := range s.All() {
		if n == name {
			return value
		}
	}
	return ""
}

// With returns the set with one label set, or removed if value is empty.
func (s Set) With(name, value string) Set {
	buf := make([]byte, 0, 256)
	for n, v := range s.All() {
		if n >= name {
			buf = appendLabel(buf, name, value)
			value = ""
		}
		if n != name {
			buf = appendLabel(buf, n, v)
		}
	}
	return Set{string(appendLabel(buf, name, value))}
}

// Only returns the labels with the given names.
func (s Set) Only(names ...string) Set {
	buf := make([]byte, 0, 256)
	for name, value := range s.All() {
		if slices.Contains(names, name) {
			buf = appendLabel(buf, name, value)
		}
	}
	return Set{string(buf)}
}

// Map returns the labels as a new map, which is never nil.
func (s Set) Map() map[string]string { return maps.Collect(s.All()) }

// String returns the set as {name="value", ...}.
func (s Set) String() string {
	var pairs []string
	for name, value := range s.All() {
		pairs = append(pairs, name+"="+strconv.Quote(value))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

func appendLabel(buf []byte, name, value string) []byte {
	if value == "" {
		return buf
	}
	buf = append(binary.AppendUvarint(buf, uint64(len(name))), name...)
	return append(binary.AppendUvarint(buf, uint64(len(value))), value...)
}

// cutText splits off a text that is prefixed with its length.
func cutText(s string) (text, rest string) {
	if s != "" && s[0] < 0x80 && int(s[0]) < len(s) {
		return s[1 : 1+s[0]], s[1+s[0]:]
	}
	size, used := binary.Uvarint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	if used <= 0 || size > uint64(len(s)-used) {
		return "", ""
	}
	return s[used : used+int(size)], s[used+int(size):]
}
