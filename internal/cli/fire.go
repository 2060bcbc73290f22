package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/api"
	"github.com/belfry-alerts/belfry/internal/client"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/plugins"
)

// alertFlags describes an alert on the command line.
type alertFlags struct {
	intake.Alert
	flags               *pflag.FlagSet
	labels, annotations []string
	version             int64
}

// newAlertFlags adds the flags that say which alert it is.
func newAlertFlags(flags *pflag.FlagSet) *alertFlags {
	f := &alertFlags{flags: flags}
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "a label, as `name=value`; the same as an argument")
	flags.StringVarP(&f.Priority, "priority", "p", "", "P0 to P4, in place of the rules' choice")
	return f
}

// withContent adds the flags that say the rest.
func (f *alertFlags) withContent() *alertFlags {
	f.flags.StringVarP(&f.Summary, "summary", "s", "", "what is wrong, in one line")
	f.flags.StringVar(&f.Description, "description", "", "the details")
	f.flags.StringArrayVar(&f.annotations, "annotation", nil, "an annotation, as `name=value`")
	f.flags.StringVar(&f.URL, "link", "", "the `URL` of where to look")
	f.flags.Int64Var(&f.version, "version", 0, "the alert's version; one at or below the stored one changes nothing")
	return f
}

// alert puts the flags together with NAME [label=value...].
func (f *alertFlags) alert(args []string) (alert intake.Alert, err error) {
	alert = f.Alert
	if !isMatcher(args[0]) {
		alert.Name, args = args[0], args[1:]
	}
	if f.flags.Changed("version") {
		alert.Version = &f.version
	}
	if alert.Labels, err = parsePairs(slices.Concat(args, f.labels)); err != nil {
		return alert, fmt.Errorf("label %w", err)
	}
	if alert.Annotations, err = parsePairs(f.annotations); err != nil {
		return alert, fmt.Errorf("annotation %w", err)
	}
	_, err = alert.Input()
	return alert, err
}

func (a *app) fireCommand() *cobra.Command {
	s := a.remote(&cobra.Command{
		Use: "fire NAME [label=value...]", Short: "Raise an alert", Args: arguments(1, many),
		Example: `  belfry fire LowCredit builder=acme --summary "12 credits left"
  belfry fire DiskFull host=db1 --priority P1 --link https://wiki.example.com/disks`,
	})
	flags := newAlertFlags(s.cmd.Flags()).withContent()
	return s.does(func(ctx context.Context, args []string) error {
		alert, err := flags.alert(args)
		if err == nil {
			_, err = s.post(ctx, alert)
		}
		return err
	})
}

func (a *app) resolveCommand() *cobra.Command {
	s := a.remote(&cobra.Command{
		Use: "resolve ID|NAME [label=value...]", Short: "Say that an alert is over", Args: arguments(1, many),
		Long: `Say that an alert is over. A name needs all the labels of the alert's key, as when it was raised.
If that alert is not firing, nothing happens and the exit code is 0, so a script can call this after each success.`,
		Example: "  belfry resolve LowCredit builder=acme\n  belfry resolve 3fa2c1",
	})
	flags := newAlertFlags(s.cmd.Flags()).withContent()
	s.completeAlerts()
	return s.does(func(ctx context.Context, args []string) error {
		alert, err := flags.alert(args)
		if err != nil {
			return err
		}
		alert.Status = string(plugins.Resolved)
		return s.resolve(ctx, alert)
	})
}

func (s *session) resolve(ctx context.Context, alert intake.Alert) error {
	if len(alert.Labels) == 0 {
		found, err := s.alertIfID(ctx, alert.Name)
		if err != nil {
			return err
		}
		if found != nil {
			return s.resolveFound(ctx, alert, found)
		}
	}
	receipt, err := s.post(ctx, alert)
	if err == nil && receipt.Fate == alerts.FateNotFiring {
		// Only a hint, which a token that cannot read goes without.
		if near, err := s.alertsNamed(ctx, alert.Name, alert.Labels, firingOnly); err == nil && len(near.Items) > 0 {
			s.errs.line("These have more labels, and still fire:")
			s.errs.table(alertList.table(near.Items))
		}
	}
	return err
}

func (s *session) resolveFound(ctx context.Context, alert intake.Alert, found *desk.Alert) error {
	// Others have keys of their own, so a post with their labels could end another alert.
	if found.Origin != alerts.FromSender.String() {
		return fmt.Errorf("%s was not raised by a post to /v1/alerts, so only its source can end it; `belfry ack` or `belfry silence` quiets it", found.ID)
	}
	alert.Name, alert.Labels = found.Name, found.Labels
	alert.Priority = cmp.Or(alert.Priority, string(found.Priority)) // its rule may match on that
	receipt, err := s.post(ctx, alert)
	if err == nil && receipt.ID != found.ID {
		err = fmt.Errorf("%s still fires, since the rules now give its labels another key", found.ID)
	}
	return err
}

func (s *session) post(ctx context.Context, alert intake.Alert) (api.Receipt, error) {
	posted, err := client.Call[api.Posted](ctx, s.client, http.MethodPost, alertList.path, alert)
	if err != nil {
		return api.Receipt{}, err
	}
	if len(posted.Alerts) != 1 {
		return api.Receipt{}, errors.New("the reply has no receipt for the alert, so check --url")
	}
	receipt := posted.Alerts[0]
	return receipt, s.show(receipt, func() { s.out.line("%s %s", receipt.ID, describeFate(receipt.Fate)) })
}

func describeFate(fate alerts.Fate) string {
	return joined(": ", string(fate), map[alerts.Fate]string{
		alerts.FateDuplicate:    "already told in this window",
		alerts.FateAcknowledged: "someone is on it, so nobody is told",
		alerts.FateQuiet:        "held back by quiet hours",
		alerts.FateResolving:    "held open by keep_firing_for",
		alerts.FateDeferred:     "kept until Redis is back",
		alerts.FateLate:         "older than what is stored, so nothing changed",
		alerts.FateNotFiring:    "there was nothing to resolve",
	}[fate])
}
