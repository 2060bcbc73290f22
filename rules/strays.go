package rules

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/plugins"
)

// isLeftover reports whether a member is the tail of a value that a comma cut, as
// in {cron: 0 8,20 * * *}. It may be part of a password, so it is never shown.
func isLeftover(mapping *yaml.Node, m member) bool {
	return mapping.Style&yaml.FlowStyle != 0 && isNull(m.node) && m.node.Value == ""
}

func (l *loader) reportLeftover(object *value, m member) {
	l.problems.add(object.file.at(m.key), "this is not a key with a value: inside { }, put a space after each colon and quote a value that holds a comma")
	object.markUnsound()
}

// reportStray says what is to be done about a key that an object does not have.
func (l *loader) reportStray(object *value, mapping *yaml.Node, m member) {
	if isLeftover(mapping, m) {
		l.reportLeftover(object, m)
		return
	}
	name, at, known := m.key.Value, object.file.at(m.key), keyNames(object.key.Fields)
	object.markUnsound()
	if home := nearbyHome(object, name); home != "" {
		l.problems.add(at, "%q belongs %s", name, home)
		return
	}
	meant := likely(name, known)
	if homes := l.sectionsWith(name); meant == "" && homes != nil && object.name != "with" {
		l.problems.add(at, "%q does not belong here, but in an entry of %s", name, oneOf(homes))
		return
	}
	l.problems.add(at, "unknown key %.40q%s", name, advice(name, known))
	if meant != "" && !object.has(meant) { // so that it is not also reported as missing
		object.parts = append(object.parts, &value{key: findKey(object.key.Fields, meant), name: meant, at: at, unsound: true})
	}
}

// nearbyHome finds the place for a key that is indented too little or too much.
func nearbyHome(object *value, name string) string {
	for _, k := range object.key.Fields {
		if k.Kind == plugins.KindList {
			k.Fields = k.Elem.Fields
		}
		if findKey(k.Fields, name) != nil {
			return fmt.Sprintf("under %q", k.Name)
		}
	}
	for inner := object; inner.parent != nil; inner = inner.parent {
		switch {
		case findKey(inner.parent.key.Fields, name) == nil:
		case inner.parent.parent == nil:
			return "at the top level, with no indentation"
		default:
			return fmt.Sprintf("beside %q, not under it", inner.name)
		}
	}
	return ""
}

func (l *loader) sectionsWith(name string) (homes []string) {
	for _, s := range l.sections {
		if findKey(s.keys, name) != nil {
			homes = append(homes, s.name)
		}
	}
	return homes
}

// checkCombination holds an entry against the keys that exclude or need each other.
func (l *loader) checkCombination(s *section, entry *value) {
	for _, choice := range s.choices {
		given := slices.DeleteFunc(slices.Clone(choice), func(name string) bool { return !entry.has(name) })
		if len(given) == 0 {
			l.fail(entry, "needs one of %s", oneOf(choice))
		} else if len(given) > 1 {
			l.fail(entry.field(given[1]), "cannot go with %q: keep one", given[0])
		}
	}
	for _, part := range entry.parts {
		if needed := s.needs[part.name]; needed != "" && !entry.has(needed) {
			l.fail(part, "has no effect without %q", needed)
		}
	}
}
