package rules

import (
	"maps"
	"slices"
	"strings"
)

// names holds the entries of one section by name.
type names map[string]*value

// collectNames refuses a name that is used twice.
func (l *loader) collectNames(entries []*value) names {
	known := make(names, len(entries))
	for _, entry := range entries {
		v := entry.field("name")
		if !v.sound() {
			continue
		}
		if first, taken := known[as[string](v)]; taken {
			l.problems.add(entry.at, "the %s name %q is used twice: first at %s", entry.name, v.data, first.at)
		} else {
			known[as[string](v)] = entry
		}
	}
	return known
}

// collectURLNames is collectNames for entries whose name is a step in a URL's path.
func (l *loader) collectURLNames(entries []*value) names {
	known := l.collectNames(entries)
	for name, entry := range known {
		if strings.Contains(name, "/") || name == "." || name == ".." {
			l.fail(entry.field("name"), "is part of URLs, so it cannot hold / or be . or ..")
		}
	}
	return known
}

// checkKnown reports a value that names nothing in known.
func checkKnown[T any](l *loader, v *value, what string, known map[string]T) {
	const maxAdvised = 100 // each piece of advice compares the name with all others
	name := as[string](v)
	if _, found := known[name]; found || !v.sound() || l.partial {
		return
	}
	hint := ""
	if strings.Contains(name, ",") {
		hint = ": write several as [a, b]"
	} else if len(l.problems) < maxAdvised {
		hint = advice(name, slices.Sorted(maps.Keys(known)))
	}
	l.fail(v, "there is no %s %q%s", what, name, hint)
}
