// Package console prints notifications on standard output.
package console

import (
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/plugins"
)

var layout = message.Layout{
	Format: message.Format{Link: func(url, _ string) string { return url }},
	Markup: &message.Plain, Limit: 4000, LinkRoom: 1300, Dated: true,
}

// Type describes the console notifier.
func Type() plugins.NotifierType {
	info := plugins.Info{Name: "console", Doc: "Prints to standard output.", Templates: true}
	return plugins.NewNotifierType(info, struct{}{}, func(_ struct{}, config plugins.Config) (plugins.Notifier, error) {
		zone, err := message.Zone(config)
		if err != nil {
			return nil, err
		}
		composer, err := message.NewComposer(config, layout)
		if err != nil {
			return nil, err
		}
		return newNotifier(os.Stdout, zone, composer), nil
	})
}

// New returns a notifier that prints to out, one Write for each notification.
func New(out io.Writer, zone *time.Location) plugins.Notifier {
	return newNotifier(out, zone, message.DefaultComposer(zone, layout))
}

type notifier struct {
	out      io.Writer
	zone     *time.Location
	composer *message.Composer
	// turn is held during a write. Unlike a mutex, waiting for it can be given up.
	turn chan struct{}
}

func newNotifier(out io.Writer, zone *time.Location, composer *message.Composer) *notifier {
	return &notifier{out: out, zone: zone, composer: composer, turn: make(chan struct{}, 1)}
}

func (c *notifier) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	return plugins.Receipt{}, c.write(ctx, c.text(&n)+"\n")
}

// text indents every line but the first, so that no alert can forge an entry.
func (c *notifier) text(n *plugins.Notification) string {
	const indent = "\n    "
	m := c.composer.Compose(n)
	if m.Templated {
		return strings.ReplaceAll(m.Body, "\n", indent)
	}
	separator := " | "
	if len(n.Alerts) > 1 {
		separator = indent
	}
	heading := time.Now().In(c.zone).Format("2006-01-02 15:04:05 MST ") + layout.Line(m.Title, 200)
	return strings.Join(strings.FieldsFunc(heading+"\n"+m.Body, func(r rune) bool { return r == '\n' }), separator)
}

// write gives up when ctx ends, since a pipe that nobody reads blocks for ever.
func (c *notifier) write(ctx context.Context, text string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() {
		_, err := io.WriteString(c.out, text)
		<-c.turn
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
