package slack

import (
	"strings"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
)

const (
	maxHeader  = 150
	maxSection = 3000
	maxPreview = 400
)

var (
	// plainText is for alerts' own words: mrkdwn has no way to escape * _ ~ and `.
	plainText = message.Format{Escape: slackutilsx.EscapeMessage, Size: message.UTF16Size}
	mrkdwn    = message.Format{Escape: slackutilsx.EscapeMessage, Size: message.UTF16Size, Link: link, LinkOpeners: []string{"<"}}
	layout    = message.Layout{Format: plainText, Limit: maxSection, LinkRoom: 2500, Markup: &mrkdwn}
)

func link(url, label string) string { return "<" + slackutilsx.EscapeMessage(url) + "|" + label + ">" }

// content is one Slack message.
type content struct {
	// text is the preview in a push notification, or the whole message if there are no blocks.
	text   string
	blocks []slack.Block
	// bare stands in for the blocks. It is within the 4,000 characters that an edit may have.
	bare string
}

func (c content) options() []slack.MsgOption {
	return []slack.MsgOption{
		slack.MsgOptionText(c.text, false), slack.MsgOptionBlocks(c.blocks...),
		slack.MsgOptionDisableMarkdown(), slack.MsgOptionParse(false),
		slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl(),
	}
}

func fullContent(m message.Message, buttons []slack.BlockElement) content {
	c := newContent(m, m.Body)
	if len(m.Links) > 0 {
		links := make([]string, len(m.Links))
		for i, l := range m.Links {
			links[i] = link(l.URL, mrkdwn.Line(l.Label, 100))
		}
		c.blocks = append(c.blocks, slack.NewContextBlock("", marked(strings.Join(links, "  ·  "))))
	}
	if len(buttons) > 0 {
		c.blocks = append(c.blocks, slack.NewActionBlock("", buttons...))
	}
	return c
}

func briefContent(m message.Message) content { return newContent(m, m.Brief) }

func newContent(m message.Message, body string) content {
	preview := plainText.Line(m.Tone.Emoji()+" "+m.Headline, maxPreview)
	title := plainText.Line(m.Tone.Emoji()+" "+m.Title, maxHeader)
	section := plain(body)
	if m.Templated {
		section = marked(body)
	}
	return content{
		text:   preview,
		blocks: []slack.Block{slack.NewHeaderBlock(plain(title)), slack.NewSectionBlock(section, nil, nil)},
		bare:   title + "\n" + body,
	}
}

func plain(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, text, false, false)
}

// marked is verbatim, or Slack would turn a bare @here into a mention.
func marked(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.MarkdownType, text, false, true)
}
