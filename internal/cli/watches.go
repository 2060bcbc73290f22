package cli

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/client"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/plugins"
)

var checkList = view[checks.Check]{"/v1/checks", "NAME,TYPE,STATUS,LAST RUN,TOOK,UPTIME (1d),FINDING", func(c checks.Check) row {
	var took, finding string
	if !c.LastRun.IsZero() {
		took = seconds(c.LatencySeconds)
	}
	if len(c.Findings) > 0 {
		finding = brief(c.Findings[0].Summary)
	}
	if c.FindingCount > 1 {
		finding += fmt.Sprintf(" (and %d more)", c.FindingCount-1)
	}
	return row{c.Name, c.Type, string(c.Status), relative(c.LastRun), took, percent(c.Uptime.Day), finding}
}}

var heartbeatList = view[heartbeats.Summary]{"/v1/heartbeats", "NAME,SCHEDULE,STATUS,LAST PING,DEADLINE,UPTIME (30d),PROBLEM", func(h heartbeats.Summary) row {
	return row{h.Name, h.Schedule, string(h.Status), relative(h.LastPing), relative(h.Deadline), percent(&h.Uptime), brief(h.Problem)}
}}

func percent(share *float64) string {
	if share == nil {
		return ""
	}
	return fmt.Sprintf("%.2f%%", *share*100)
}

// listOrShow makes a command that lists watches, or shows the one that is named.
func listOrShow[T, Detail any](a *app, cmd *cobra.Command, list view[T], name func(T) string, printDetail func(Detail)) *cobra.Command {
	cmd.Args = arguments(0, 1)
	s := a.remote(cmd).listing()
	search := cmd.Flags().String("search", "", "list only those with this word in their name")
	list.completes(s, name)
	return s.does(func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			return list.list(ctx, s, url.Values{"search": {*search}}, "No "+cmd.Name()+".")
		}
		detail, err := client.Get[Detail](ctx, s.client, list.pathOf(args[0]))
		if err != nil {
			return err
		}
		return s.show(detail, func() { printDetail(detail) })
	})
}

func (a *app) checksCommand() *cobra.Command {
	return listOrShow(a, &cobra.Command{
		Use: "checks [NAME]", Short: "List checks, or show what one last saw", Example: "  belfry checks\n  belfry checks api",
	}, checkList, func(c checks.Check) string { return c.Name }, func(d checks.Detail) {
		a.out.table(checkList.table([]checks.Check{d.Check}))
		a.out.section(tabulate("FINDING,LABELS,FIRING,SINCE,SUMMARY", d.Findings, func(f checks.Finding) row {
			return row{f.Name, pairsText(f.Labels), strconv.FormatBool(f.Firing), relative(f.Since), f.Summary}
		}))
		a.out.observations(d.Measurements, joined("\n", d.Error, d.Output))
	})
}

func (p printer) observations(measurements []plugins.Measurement, output string) {
	p.section(tabulate("MEASUREMENT,LABELS,VALUE", measurements, func(m plugins.Measurement) row {
		return row{m.Name, pairsText(m.Labels), strconv.FormatFloat(m.Value, 'f', -1, 64)}
	}))
	if output != "" {
		p.block("", "\n"+output)
	}
}

func (a *app) heartbeatsCommand() *cobra.Command {
	return listOrShow(a, &cobra.Command{
		Use: "heartbeats [NAME]", Short: "List heartbeats, or show one's pings", Example: "  belfry heartbeats\n  belfry heartbeats backup",
	}, heartbeatList, func(h heartbeats.Summary) string { return h.Name }, func(d heartbeats.Detail) {
		a.out.table(heartbeatList.table([]heartbeats.Summary{d.Summary}))
		a.out.section(tabulate("WHEN,SIGNAL,TOOK,LAST LINE", d.History, pingRow))
	})
}

func pingRow(e heartbeats.Entry) row {
	signal, took, body := string(e.Signal), "", strings.TrimSpace(e.Body)
	if e.ExitCode != 0 {
		signal += fmt.Sprintf(" (exit code %d)", e.ExitCode)
	}
	if e.RunSeconds > 0 {
		took = seconds(e.RunSeconds)
	}
	return row{stamp(e.At), signal, took, brief(body[strings.LastIndexByte(body, '\n')+1:])}
}
