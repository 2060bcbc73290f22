package rules

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/plugins"
)

// Options is what loading needs from outside.
type Options struct {
	// Types holds the built-in types. Rules with no notifiers need the type "console".
	Types plugins.Catalog
	// StartPlugin is called for each entry of plugins, concurrently, and returns the
	// types that it serves. Stopping what it started is left to the caller.
	StartPlugin func(Plugin) (plugins.Catalog, error)
	// NoSecrets lets variables and secret files be missing. Such rules are for
	// looking at, not for running: a Sender or a Check in them may be nil.
	NoSecrets bool
	// Environ is what ${env:} reads, in the form of os.Environ.
	Environ []string
	// OnWatch is given what Rules.Watch holds, whether or not the load succeeds.
	OnWatch func(paths []string)
	// Log is handed to notifiers and checks. It defaults to slog.Default.
	Log *slog.Logger
}

// Load reads a rules file, or every one in a folder. Its error is a Problems.
func Load(path string, opts Options) (*Rules, error) {
	l := newLoader(opts)
	l.watch[l.absolute(path)] = true
	found := listFiles(path)
	l.problems, l.partial = append(l.problems, found.problems...), len(found.problems) > 0
	total := 0
	for _, name := range found.files {
		text, err := readUpTo(name, maxFileBytes)
		if total += len(text); total > maxTotalBytes {
			l.skip(Position{File: path}, "the rules files hold more than %d MB together", maxTotalBytes>>20)
			break
		}
		if err != nil {
			l.skip(Position{File: name}, "%v", err)
			continue
		}
		if name == path || !isTestFile(name, text) {
			l.read(name, text)
		}
	}
	return l.finish()
}

// Parse is Load for a text. Paths in it are relative to the folder of name.
func Parse(name string, text []byte, opts Options) (*Rules, error) {
	l := newLoader(opts)
	l.read(name, text)
	return l.finish()
}

// Close closes the notifiers and checks that are io.Closers.
func (r *Rules) Close() error {
	var errs []error
	closeOne := func(built any) {
		if closer, ok := built.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	for _, notifier := range r.Notifiers {
		closeOne(notifier.Sender)
	}
	for _, job := range r.Jobs {
		closeOne(job.Check)
	}
	for _, check := range r.Checks {
		closeOne(check.Check)
	}
	return errors.Join(errs...)
}

// loader holds the state of one load. It goes on past every mistake, to report them all.
type loader struct {
	options  Options
	rules    *Rules
	sections []section
	topLevel *key

	problems, warnings Problems
	// partial says that some rules could not be read, so a name may only seem unknown.
	partial bool

	roots []*value
	// lists holds each section's entries, which are decoded once the types are known.
	lists  map[string][]rawEntry
	values int
	hash   hash.Hash

	environment, secretFiles  map[string]string
	variables, secrets, watch map[string]bool
	zones                     map[string]*time.Location

	notifierTypes map[string]plugins.NotifierType
	checkTypes    map[string]plugins.CheckType
}

type rawEntry struct {
	file *file
	node *yaml.Node
}

func newLoader(opts Options) *loader {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	l := &loader{
		options: opts, rules: &Rules{Files: map[string]bool{}}, sections: sections(), hash: sha256.New(),
		topLevel:    &key{Kind: plugins.KindObject, Fields: topLevelKeys()},
		lists:       map[string][]rawEntry{},
		environment: map[string]string{}, secretFiles: map[string]string{},
		variables: map[string]bool{}, secrets: map[string]bool{}, watch: map[string]bool{},
		zones:         map[string]*time.Location{},
		notifierTypes: map[string]plugins.NotifierType{}, checkTypes: map[string]plugins.CheckType{},
	}
	for _, s := range l.sections {
		l.topLevel.Fields = append(l.topLevel.Fields, key{Name: s.name})
	}
	for _, pair := range opts.Environ {
		name, text, _ := strings.Cut(pair, "=")
		l.environment[name] = text
	}
	return l
}

// skip reports a problem that leaves part of the rules unread.
func (l *loader) skip(at Position, format string, args ...any) {
	l.problems.add(at, format, args...)
	l.partial = true
}

func (l *loader) absolute(path string) string {
	abs, err := filepath.Abs(path)
	if err != nil {
		l.problems.add(Position{File: path}, "%v", err)
	}
	return abs
}

func (l *loader) read(name string, text []byte) {
	if len(text) > maxFileBytes {
		l.skip(Position{File: name}, "the file is larger than %d MB: split it into a folder of files", maxFileBytes>>20)
		return
	}
	l.rules.Files[name] = len(bytes.TrimSpace(text)) > 0
	fmt.Fprintln(l.hash, sha256.Sum256(text))
	f := &file{name: name, dir: filepath.Dir(l.absolute(name))}
	for _, node := range l.documents(f, text) {
		if node.Kind == yaml.MappingNode {
			l.readTopLevel(&value{key: l.topLevel, file: f}, node)
		} else if !isNull(node) {
			l.skip(f.at(node), "a rules file is a map of sections, such as notifiers: and jobs:")
		}
	}
}

func (l *loader) readTopLevel(root *value, mapping *yaml.Node) {
	l.roots = append(l.roots, root)
	for _, m := range l.members(root.file, mapping) {
		switch k := findKey(l.topLevel.Fields, m.key.Value); {
		case strings.HasPrefix(m.key.Value, "x-"):
		case k == nil:
			l.reportStray(root, mapping, m)
			l.partial = l.partial || m.node.Kind == yaml.SequenceNode
		case k.Kind != "":
			l.decode(root, k.Name, k, m)
		case m.node.Kind == yaml.SequenceNode:
			for _, node := range m.node.Content {
				l.lists[k.Name] = append(l.lists[k.Name], rawEntry{root.file, resolve(node)})
			}
		case !isNull(m.node):
			l.skip(root.file.at(m.node), `%s: must be a list: start each entry with "- "`, k.Name)
		}
	}
}

// entries decodes a section from all files. settingsOf is for sections with a `type`.
func (l *loader) entries(name string, settingsOf func(typeName string) ([]key, bool)) (list []*value) {
	s := &l.sections[slices.IndexFunc(l.sections, func(s section) bool { return s.name == name })]
	untyped, typed := s.entry(), map[string]*key{}
	for _, raw := range l.lists[name] {
		if raw.node.Kind != yaml.MappingNode {
			l.problems.add(raw.file.at(raw.node), "an entry of %s must be a map of keys and values, written as key: value", name)
			continue
		}
		declared := untyped
		if settingsOf != nil {
			typeName := l.typeName(raw)
			if settings, known := settingsOf(typeName); known && typed[typeName] == nil {
				typed[typeName] = withSettings(untyped, settings)
			}
			declared = cmp.Or(typed[typeName], untyped)
		}
		entry := l.decode(&value{key: l.topLevel, file: raw.file}, s.noun, declared, member{node: raw.node})
		l.checkCombination(s, entry)
		list = append(list, entry)
	}
	return list
}

func (l *loader) typeName(raw rawEntry) string {
	for _, m := range l.members(raw.file, raw.node) {
		if m.key.Value == "type" {
			return strings.ToLower(strings.TrimSpace(m.node.Value))
		}
	}
	return ""
}

// shared returns a top-level setting, on which all files that have it must agree.
func shared[T any](l *loader, name string) T {
	first := &value{key: l.topLevel}
	for _, root := range l.roots {
		switch v := root.field(name); {
		case !v.sound():
		case !first.has(name):
			first = root
		case fmt.Sprint(v.data) != fmt.Sprint(first.field(name).data):
			l.fail(v, "differs from the one at %s: it holds for all files", first.field(name).at)
		}
	}
	return get[T](first, name)
}

func (l *loader) finish() (*Rules, error) {
	r := l.rules
	r.Environ = l.commandEnviron()
	r.ExternalURL, r.Timezone = shared[string](l, "external_url"), shared[*time.Location](l, "timezone")
	l.buildPlugins()
	l.buildRoutes(l.buildNotifiers())
	l.buildAlerts()
	l.buildInhibit()
	l.buildQuiet()
	l.buildJobs()
	l.buildChecks()
	l.buildHeartbeats()
	l.buildSources()
	l.buildTokens()

	r.Watch = slices.Sorted(maps.Keys(l.watch))
	if l.options.OnWatch != nil {
		l.options.OnWatch(r.Watch)
	}
	if len(l.problems) > 0 {
		_ = r.Close() // nothing in it was used, and the problems matter more
		return nil, l.problems.sorted()
	}
	r.Hash = fmt.Sprintf("%.8x", l.hash.Sum(nil))
	r.Warnings = l.warnings.sorted()
	r.Secrets, r.SecretVars = slices.Sorted(maps.Keys(l.secrets)), slices.Sorted(maps.Keys(l.variables))
	r.indexed()
	return r, nil
}
