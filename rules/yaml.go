package rules

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// The limits on the rules with every alias spelt out.
const (
	maxDepth      = 50
	maxValues     = 2_000_000
	bytesPerValue = 64 // a long text counts as several values
)

// file is a rules file.
type file struct {
	name string
	dir  string // absolute
}

func (f *file) at(node *yaml.Node) Position { return Position{f.name, node.Line, node.Column} }

// documents parses a file, and returns those of its documents that are safe to walk.
func (l *loader) documents(f *file, text []byte) (roots []*yaml.Node) {
	stream, err := yaml.NewLoader(bytes.NewReader(text))
	for err == nil {
		var document yaml.Node
		if err = stream.Load(&document); err == nil && l.affordable(f, &document) {
			roots = append(roots, document.Content...)
		}
	}
	if !errors.Is(err, io.EOF) {
		at, cause := explainSyntax(err, text)
		l.skip(Position{f.name, at.Line, at.Column}, "%s", cause)
	}
	return roots
}

// extent is the size of a node with its aliases spelt out.
type extent struct{ values, depth int }

// affordable refuses alias bombs, cycles and deep nesting, in time that depends
// only on the size of the text. It also notes the variables that the text reads.
func (l *loader) affordable(f *file, document *yaml.Node) bool {
	anchors := map[*yaml.Node]extent{}
	var measure func(*yaml.Node) (extent, bool)
	measure = func(node *yaml.Node) (size extent, ok bool) {
		if node.Kind == yaml.AliasNode {
			if size, ok = anchors[node.Alias]; !ok {
				l.skip(f.at(node), "an alias must follow the whole of its anchor, in the same document")
			}
			return size, ok
		}
		l.noteVariables(node.Value)
		size.values = 1 + len(node.Value)/bytesPerValue
		for _, child := range node.Content {
			part, ok := measure(child)
			if !ok {
				return size, false
			}
			size = extent{size.values + part.values, max(size.depth, part.depth+1)}
			if l.values+size.values > maxValues {
				l.skip(f.at(child), "with their aliases spelt out, the rules hold more than %d values", maxValues)
				return size, false
			}
		}
		if size.depth > maxDepth {
			l.skip(f.at(node), "values are nested more than %d deep", maxDepth)
			return size, false
		}
		if node.Anchor != "" {
			anchors[node] = size
		}
		return size, true
	}
	size, ok := measure(document)
	if ok {
		l.values += size.values
	}
	return ok
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// member is a key of a mapping and its value, with aliases resolved.
type member struct{ key, node *yaml.Node }

// members lists a mapping's own keys, and then those that it takes from <<.
func (l *loader) members(f *file, mapping *yaml.Node) []member {
	list := make([]member, 0, len(mapping.Content)/2)
	seen := map[string]*yaml.Node{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, node := resolve(mapping.Content[i]), resolve(mapping.Content[i+1])
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			l.problems.add(f.at(key), "a key must be text: quote a value that starts with {{")
		case key.ShortTag() == "!!merge" && node.Kind == yaml.SequenceNode:
			merged = append(merged, node.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, mapping.Content[i+1])
		case first != nil:
			l.problems.add(f.at(key), "%.40q is given twice: first on line %d", key.Value, first.Line)
		default:
			seen[key.Value], list = key, append(list, member{key, node})
		}
	}
	for _, source := range merged {
		if resolve(source).Kind != yaml.MappingNode {
			l.problems.add(f.at(source), "<< takes an alias of a map, as in <<: *defaults")
			continue
		}
		for _, m := range l.members(f, resolve(source)) {
			if seen[m.key.Value] == nil {
				seen[m.key.Value], list = m.key, append(list, m)
			}
		}
	}
	return list
}

// explainSyntax places a parser's error and, where it can, says what to write instead.
func explainSyntax(err error, text []byte) (yaml.Mark, string) {
	failed, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return yaml.Mark{}, err.Error()
	}
	if failed.Stage == yaml.ReaderStage {
		return firstNonText(text), "this is not UTF-8 text: save the file as UTF-8, without control characters"
	}
	cause := failed.Message
	if strings.HasPrefix(cause, "unknown anchor") { // the name may be an unquoted password
		cause = "no anchor of this name comes before it"
	}
	if start := failed.ContextMark; start.Line > 0 && start.Line != failed.Mark.Line {
		cause += fmt.Sprintf(" (%s from line %d)", failed.ContextMsg, start.Line)
	}
	lines := strings.Split(string(text), "\n")
	// A line that is not a key and a value is often noticed only on the next.
	above := yaml.Mark{Line: failed.Mark.Line - 1, Column: 1}
	if above.Line > 0 && above.Line <= len(lines) && strings.Contains(lines[above.Line-1], ":\u00a0") {
		failed.Mark = above
	}
	for _, mark := range []yaml.Mark{failed.Mark, failed.ContextMark} {
		if mark.Line > 0 && mark.Line <= len(lines) {
			if hint := syntaxHint(lines[mark.Line-1]); hint != "" {
				return mark, cause + ": " + hint
			}
		}
	}
	return failed.Mark, cause
}

func syntaxHint(line string) string {
	for _, trap := range [...]struct{ pattern, hint string }{
		{`^ *\t`, "indent with spaces, not tabs"},
		{"^```", "remove the Markdown fence"},
		{`\x{a0}`, "the line has a no-break space: type a plain one"},
		{`:\s+\*[\s/]`, `quote a value that starts with *, as in cron: "*/5 * * * *"`},
		{`:\s+\*`, "quote a value that starts with *, unless it is an alias"},
		{`:\s+[@%\x60]`, `quote a value that starts with @, % or a backtick, as in cron: "@daily"`},
		{`:\s+\{\{`, "quote a value that starts with {{"},
		{`[{\[]([^"']|"[^"]*"|'[^']*')*\$\{`, `inside { } or [ ], quote a reference, as in "${env:NAME}"`},
		{`[{\[].*[:,\[]\s*#`, `quote a value that starts with #, as in channel: "#alerts"`},
		{`:\s+"[^"]*\\[^"\\nt]`, "put a value with backslashes in single quotes"},
		{`^[^{"']*:\s+[^{\["'#]+:(\s|$)`, `quote a value that holds ": "`},
	} {
		if regexp.MustCompile(trap.pattern).MatchString(line) {
			return trap.hint
		}
	}
	return ""
}

func firstNonText(text []byte) yaml.Mark {
	end := bytes.IndexFunc(text, func(r rune) bool {
		return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r)
	})
	before := text[:max(end, 0)]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return yaml.Mark{Line: 1 + bytes.Count(before, []byte("\n")), Column: 1 + utf8.RuneCount(line)}
}
