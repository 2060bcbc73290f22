package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/api"
	"github.com/belfry-alerts/belfry/internal/client"
	"github.com/belfry-alerts/belfry/internal/desk"
)

var alertList = view[desk.Alert]{"/v1/alerts", "ID,PRIORITY,NAME,STATE,STARTED,LABELS,SUMMARY", func(a desk.Alert) row {
	return row{string(a.ID), string(a.Priority), brief(a.Name), stateOf(a), relative(a.StartsAt), brief(pairsText(a.Labels)), brief(a.Summary)}
}}

func stateOf(a desk.Alert) string {
	switch {
	case a.Muted != nil:
		return string(a.Muted.Kind)
	case a.Ack != nil:
		return desk.StateAcknowledged
	default:
		return a.Status
	}
}

func (a *app) alertsCommand() *cobra.Command {
	s := a.remote(&cobra.Command{
		Use: "alerts [MATCHERS or WORDS...]", Short: "List alerts, most urgent first",
		Example: "  belfry alerts\n  belfry alerts team=data 'priority=~P0|P1'\n  belfry alerts disk --state ended --json",
	}).listing()
	state := s.cmd.Flags().String("state", desk.StateFiring, "firing, open, acknowledged, muted or ended")
	s.completeAlerts()
	return s.does(func(ctx context.Context, args []string) error {
		match, words, err := parseMatchers(args)
		if err != nil {
			return err
		}
		filter := url.Values{"search": {strings.Join(words, " ")}, "state": {strings.ToLower(*state)}}
		if len(match) > 0 {
			filter.Set("match", match.String())
		}
		if len(args) > 0 {
			return alertList.list(ctx, s, filter, "No "+*state+" alerts fit.")
		}
		return alertList.list(ctx, s, filter, "No "+*state+" alerts.")
	})
}

func (a *app) whyCommand() *cobra.Command {
	s := a.remote(&cobra.Command{
		Use: "why ID|NAME [label=value...]", Short: "Tell who was told of an alert, who was not, and why", Args: arguments(1, many),
		Example: "  belfry why LowCredit builder=acme\n  belfry why 3fa2c1",
	})
	s.completeAlerts()
	return s.does(func(ctx context.Context, args []string) error {
		id, err := s.findAlert(ctx, args, firingOrEnded)
		if err != nil {
			return err
		}
		why, err := client.Get[desk.Why](ctx, s.client, alertList.pathOf(string(id)))
		if err != nil {
			return err
		}
		return s.show(why, func() { s.out.why(why) })
	})
}

func (p printer) why(why desk.Why) {
	zone, err := time.LoadLocation(why.Timezone)
	if err != nil {
		zone = time.UTC
	}
	var ack string
	if why.Ack != nil {
		ack = joined(": ", "by "+why.Ack.By, why.Ack.Note)
	}
	p.facts(
		row{"Alert", joined(" ", why.Name, pairsText(why.Labels))}, row{"ID", string(why.ID)},
		row{"State", fmt.Sprintf("%s, %s", stateOf(why.Alert), why.Priority)}, row{"Started", stampIn(why.StartsAt, zone)},
		row{"Summary", why.Summary}, row{"Link", why.URL}, row{"Annotations", pairsText(why.Annotations)},
		row{"Acknowledged", ack}, row{"Notifiers", cmp.Or(strings.Join(why.Told, ", "), "none")},
	)
	if why.Description != "" {
		p.line("")
		p.block("  ", why.Description)
	}
	p.section(tabulate("WHEN,WHAT", why.Timeline, func(line desk.Line) row {
		if line.Count > 1 {
			line.Text += fmt.Sprintf(" (%d times)", line.Count)
		}
		return row{stampIn(line.At, zone), line.Text}
	}))
	p.section(tabulate("NEXT", why.Outlook, func(line string) row { return row{line} }))
}

func (a *app) ackCommand() *cobra.Command {
	s := a.remote(&cobra.Command{
		Use: "ack ID|NAME [label=value...]", Short: "Say that you are on it, which stops escalation, and reminders but for a P0", Args: arguments(1, many),
		Example: "  belfry ack DiskFull host=db1 --note \"adding a volume\" --for 2h\n  belfry ack 3fa2c1 --undo",
	}).acting()
	flags, length := s.cmd.Flags(), alerts.AckLength
	note := flags.String("note", "", "what you are doing about it")
	flags.Var(duration{value: &length}, "for", "how long it lasts, unless the alert resolves first")
	undo := flags.Bool("undo", false, "take the acknowledgement back")
	s.cmd.MarkFlagsMutuallyExclusive("undo", "note")
	s.cmd.MarkFlagsMutuallyExclusive("undo", "for")
	s.completeAlerts()
	return s.does(func(ctx context.Context, args []string) error {
		id, err := s.findAlert(ctx, args, firingOnly)
		if err != nil {
			return err
		}
		path, actor := alertList.pathOf(string(id))+"/ack", api.Actor{By: s.who()}
		if *undo {
			return s.act(ctx, http.MethodDelete, path, actor, string(id), "is no longer acknowledged")
		}
		request := api.AckRequest{Actor: actor, Note: *note, For: length.String()}
		return s.act(ctx, http.MethodPost, path, request, string(id), "is acknowledged until "+stamp(time.Now().Add(length)))
	})
}

// act makes a request whose reply has nothing to show, and says what became of its subject.
func (s *session) act(ctx context.Context, method, path string, request any, id, outcome string) error {
	if _, err := client.Call[struct{}](ctx, s.client, method, path, request); err != nil {
		return err
	}
	return s.show(map[string]string{"id": id}, func() { s.out.line("%s %s.", id, outcome) })
}
