package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

// fail reports what is wrong with a value, under its key.
func (l *loader) fail(v *value, format string, args ...any) {
	l.problems.add(v.at, "%s: %s", v.name, fmt.Sprintf(format, args...))
	v.markUnsound()
}

// refuse is fail for a parser's error, which may quote the value.
func (l *loader) refuse(v *value, err error) {
	if v.reference == "" && !v.markedSecret() {
		l.fail(v, "%v", err)
		return
	}
	wanted := "a valid " + string(v.key.Kind)
	if len(v.key.Enum) > 0 {
		wanted = "one of " + oneOf(v.key.Enum)
	} else if v.key.Kind == plugins.KindString {
		wanted = "valid"
	}
	l.fail(v, "%s is not %s", cmp.Or(v.reference, "the secret"), wanted)
}

// decode checks a node against its declaration, and adds it to its parent.
func (l *loader) decode(parent *value, name string, k *key, m member) *value {
	v := &value{key: k, parent: parent, file: parent.file, name: name, at: parent.file.at(m.node)}
	parent.parts = append(parent.parts, v)
	switch node := m.node; {
	case node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.ShortTag(), "!!") || node.Tag == "!":
		l.fail(v, "quote a value that starts with !")
	case isNull(node) && startsWithHash(m):
		l.fail(v, `has no value, since # starts a comment: quote it, as in %s: "#alerts"`, name)
	case k.Kind == kindWith: // its type is unknown, which is reported by itself
	case k.Kind == plugins.KindAny:
		l.decodeAny(v, node)
	case k.Kind == plugins.KindObject || k.Kind == plugins.KindMap:
		l.decodeMapping(v, node)
	case isNull(node):
		l.fail(v, "has no value")
	case k.Kind == plugins.KindList:
		l.decodeList(v, node)
	case k.Kind == kindMatchers:
		l.decodeMatchers(v, node)
	default:
		l.decodeScalar(v, node)
	}
	return v
}

// startsWithHash reports whether a comment such as #alerts stands where a value should.
func startsWithHash(m member) bool {
	comment := m.node.LineComment
	if m.key != nil {
		comment = cmp.Or(comment, m.key.LineComment)
	}
	return len(comment) > 1 && comment[1] != ' ' && m.node.Value == ""
}

func (l *loader) decodeMapping(v *value, node *yaml.Node) {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		l.fail(v, "must be a map of keys and values, written as key: value")
		return
	}
	members := l.members(v.file, node)
	if v.key.Kind == plugins.KindObject {
		l.decodeObject(v, node, members)
		return
	}
	for _, m := range members {
		if isLeftover(node, m) && v.key.Elem.Kind != plugins.KindAny {
			l.reportLeftover(v, m)
		} else {
			l.decode(v, m.key.Value, v.key.Elem, m)
		}
	}
}

func (l *loader) decodeObject(v *value, node *yaml.Node, members []member) {
	for _, m := range members {
		if k := findKey(v.key.Fields, m.key.Value); k != nil {
			l.decode(v, k.Name, k, m)
		}
	}
	for _, m := range members {
		if findKey(v.key.Fields, m.key.Value) == nil {
			l.reportStray(v, node, m)
		}
	}
	for i := range v.key.Fields {
		if k := &v.key.Fields[i]; k.Required {
			l.require(v, k)
		}
	}
}

func (l *loader) require(object *value, k *key) {
	switch v := object.field(k.Name); {
	case v == nil && k.Kind == plugins.KindObject:
		l.decode(object, k.Name, k, member{node: &yaml.Node{Kind: yaml.MappingNode, Line: object.at.Line, Column: object.at.Column}})
	case v == nil:
		l.fail(object, "needs %q", k.Name)
	case v.sound() && (v.data == "" || k.Kind == plugins.KindList && len(v.parts) == 0):
		l.fail(v, "must not be empty")
	}
}

func (l *loader) decodeList(v *value, node *yaml.Node) {
	for _, element := range elements(node) {
		l.decode(v, v.name, v.key.Elem, member{node: resolve(element)})
	}
}

// elements takes anything but a list as a list of one.
func elements(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// decodeAny keeps as text whatever JSON would not read as written, such as 010 or a date.
func (l *loader) decodeAny(v *value, node *yaml.Node) {
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		v.key = &key{Kind: plugins.KindMap, Elem: v.key, Secret: v.key.Secret}
		l.decodeMapping(v, node)
	case node.Kind == yaml.SequenceNode:
		v.key = &key{Kind: plugins.KindList, Elem: v.key, Secret: v.key.Secret}
		l.decodeList(v, node)
	case tag == "!!null":
	case tag == "!!bool":
		v.data = strings.EqualFold(node.Value, "true")
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		v.data = json.RawMessage(node.Value)
	default:
		l.decodeScalar(v, node)
	}
}

func (l *loader) decodeScalar(v *value, node *yaml.Node) {
	if node.Kind != yaml.ScalarNode {
		l.fail(v, "takes one value, not a list or a map: quote a text that starts with [ or {")
		return
	}
	if comment := node.LineComment; node.Style == 0 && v.key.Kind == plugins.KindString && len(comment) > 1 && comment[1] != ' ' {
		l.warnings.add(v.at, "%s: # starts a comment: quote the whole value if the rest of the line is part of it", v.name)
	}
	text := l.substitute(v, node.Value)
	if v.unsound {
		if v.key.Kind == plugins.KindString || v.key.Kind == plugins.KindPath {
			v.data = node.Value // lets a constructor see that the setting is given
		}
		return
	}
	data, err := l.convertOnce(v.key, text)
	switch {
	case err != nil:
		l.refuse(v, err)
	case v.key.Kind == plugins.KindPath && text != "":
		path := v.file.path(text)
		if v.data = path; slices.Contains([]string{"ca_file", "cert_file", "key_file"}, v.name) {
			l.watch[path] = true // so that a renewed certificate is taken up
		}
	default:
		v.data = data
	}
}

// convertOnce spares thousands of entries from each reading the same zone from disk.
func (l *loader) convertOnce(k *key, text string) (any, error) {
	if k.Kind != kindZone {
		return convert(k, text)
	}
	if zone, known := l.zones[text]; known {
		return zone, nil
	}
	zone, err := parseZone(strings.TrimSpace(text))
	if err == nil {
		l.zones[text] = zone
	}
	return zone, err
}

func (f *file) path(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(f.dir, name)
}

// decodeMatchers takes a text of matchers, a list of such texts, or a map of equal labels.
func (l *loader) decodeMatchers(v *value, node *yaml.Node) {
	var list labels.Matchers
	if node.Kind == yaml.MappingNode {
		list = l.equalities(v, node)
	} else {
		for _, element := range elements(node) {
			part := &value{key: v.key, parent: v, file: v.file, name: v.name, at: v.file.at(element)}
			l.decodeScalar(part, resolve(element))
			list = append(list, as[labels.Matchers](part)...)
		}
	}
	if v.data = list; v.unsound {
		return
	}
	if len(list) == 0 {
		l.fail(v, `needs a matcher, such as team="data"`)
	}
	for _, m := range list {
		if m.Name == labels.Priority && !namesAPriority(m) {
			l.fail(v, "a priority is P0, P1, P2, P3 or P4, and this names none of them")
		}
	}
}

// namesAPriority is false for a matcher such as priority!="p4", which does not do what it seems to.
func namesAPriority(m labels.Matcher) bool {
	positive := m.Op == labels.Equal || m.Op == labels.Regexp
	return slices.ContainsFunc(priorityKey("").Enum, func(p string) bool { return m.MatchesValue(p) == positive })
}

func (l *loader) equalities(v *value, node *yaml.Node) (list labels.Matchers) {
	for _, m := range l.members(v.file, node) {
		if strings.ContainsAny(m.key.Value, "=~") || m.node.Kind != yaml.ScalarNode {
			l.fail(v, `a map holds labels with one value each: put matchers in quotes, as in '{team=~"data|web"}'`)
			break
		}
		part := l.decode(v, m.key.Value, &key{Kind: plugins.KindString}, m)
		matcher, err := labels.NewMatcher(part.name, labels.Equal, as[string](part))
		if err != nil {
			l.fail(v, "%v", err)
		}
		list = append(list, matcher)
	}
	return list
}
