package message

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"
	"time"
	"unicode/utf8"

	"github.com/belfry-alerts/belfry/plugins"
)

const (
	// fence stands on both sides of each value in a template's raw output. Values
	// are escaped afterwards, so that templates compare and change unescaped text.
	fence    = "\x00"
	maxSteps = 1_000_000
	cutMark  = "\n… the rest was left out"
)

var (
	errTooLong   = errors.New("the output is too long")
	errTooMuch   = errors.New("it takes over a million steps")
	errNoContent = errors.New("the output is empty")
)

// Template is a notifier's `template`. A nil Template never gives anything.
type Template struct {
	parsed   *template.Template
	format   Format
	limit    int
	validate func(output string) error
	zone     *time.Location
	log      *slog.Logger
}

// ParseTemplate checks config.Template, also by trial runs, and returns nil if
// there is none. Output over the limit is cut, unless validate is given: such
// output is for a program, and is either whole and valid or not used.
func ParseTemplate(config plugins.Config, format Format, limit int, validate func(string) error) (*Template, error) {
	source := strings.TrimPrefix(config.Template, "\uFEFF")
	if strings.TrimSpace(source) == "" {
		return nil, nil
	}
	zone, err := Zone(config)
	if err != nil {
		return nil, err
	}
	t := &Template{format: format, limit: limit, validate: validate, zone: zone, log: config.Log.With("notifier", config.Name)}
	t.parsed, err = template.New("").Option("missingkey=zero").Funcs(t.functions()).Parse(unfenced(source))
	if err == nil {
		for _, defined := range t.parsed.Templates() {
			fenceValues(defined.Root)
		}
		err = t.try()
	}
	if err != nil {
		return nil, plugins.BadSetting("template", "%s", templateError(err))
	}
	return t, nil
}

func (t *Template) try() error {
	for _, sample := range samples() {
		if _, err := t.render(&sample); err != nil && !errors.Is(err, errNoContent) {
			return err
		}
	}
	return nil
}

func templateError(err error) string {
	return strings.NewReplacer("template: :", "line ", `executing "" `, "", " in type message.data", "").Replace(err.Error())
}

// fenceValues pipes whatever list prints through the function "fenced".
func fenceValues(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				call := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier("fenced")}}
				node.Pipe.Cmds = append(node.Pipe.Cmds, call)
			}
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		fenceValues(branch.List)
		fenceValues(branch.ElseList)
	}
	// An empty write lets the output count the steps of a loop that prints nothing.
	list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
}

func unfenced(text string) string { return strings.ReplaceAll(text, fence, "\uFFFD") }

// Render returns the template's output, or false if the default must be sent.
func (t *Template) Render(n *plugins.Notification) (string, bool) {
	if t == nil {
		return "", false
	}
	text, err := t.render(n)
	if err != nil && !errors.Is(err, errNoContent) {
		t.log.Warn("the template failed, so the default message is sent", "error", templateError(err))
	}
	return text, err == nil
}

func (t *Template) render(n *plugins.Notification) (string, error) {
	raw := output{room: t.limit * utf8.UTFMax}
	err := t.parsed.Execute(&raw, dataOf(n, t.zone))
	if err != nil && !errors.Is(err, errTooLong) {
		return "", err
	}
	pieces := strings.Split(raw.String(), fence)
	text, whole := t.assemble(pieces, t.limit)
	if !whole || err != nil {
		if t.validate != nil {
			return "", errTooLong
		}
		text, _ = t.assemble(pieces, t.limit-t.format.size(cutMark))
		text += cutMark
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", errNoContent
	}
	if t.validate != nil {
		return text, t.validate(text)
	}
	return text, nil
}

// assemble joins pieces, which are markup and values in turn, until room runs out.
func (t *Template) assemble(pieces []string, room int) (text string, whole bool) {
	var out strings.Builder
	for i, piece := range pieces {
		format := Format{Size: t.format.Size}
		if i%2 == 1 {
			format = t.format
			if format.opensLink(out.String()) {
				piece = SafeURL(piece)
			}
		}
		escaped := format.escape(piece)
		if format.size(escaped) > room {
			return out.String() + format.cut(piece, room, func(string) string { return "" }), false
		}
		room -= format.size(escaped)
		out.WriteString(escaped)
	}
	return out.String(), true
}

// opensLink reports whether a value after markup would choose where a link leads.
func (f Format) opensLink(markup string) bool {
	markup = strings.TrimRight(markup, " ")
	return slices.ContainsFunc(f.LinkOpeners, func(opener string) bool {
		return strings.EqualFold(markup[max(0, len(markup)-len(opener)):], opener)
	})
}

// output stops a template that writes or loops too much.
type output struct {
	bytes.Buffer
	room, steps int
}

func (o *output) Write(p []byte) (int, error) {
	if o.steps++; o.steps > maxSteps {
		return 0, errTooMuch
	}
	o.Buffer.Write(p[:min(len(p), o.room)])
	if o.room -= len(p); o.room < 0 {
		return 0, errTooLong
	}
	return len(p), nil
}
