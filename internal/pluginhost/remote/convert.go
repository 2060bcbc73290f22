package remote

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/wire"
)

func encodeNotification(n *plugins.Notification) *wire.Notification {
	text := wire.Text[string]
	alerts := make([]*wire.Alert, len(n.Alerts))
	for i := range n.Alerts {
		a := &n.Alerts[i]
		alerts[i] = &wire.Alert{
			Id: text(a.ID), Name: text(a.Name), Status: wire.Text(a.Status), Priority: wire.Text(a.Priority), Unreported: a.Unreported,
			Labels: encodePairs(a.Labels), Annotations: encodePairs(a.Annotations),
			Summary: text(a.Summary), Description: text(a.Description), Url: text(a.URL),
			StartsAt: encodeTime(a.StartsAt), EndsAt: encodeTime(a.EndsAt),
			AckedBy: text(a.AckedBy), AckNote: text(a.AckNote),
		}
	}
	return &wire.Notification{
		Id: text(n.ID), Subject: text(n.Subject), Notifier: text(n.Notifier),
		Status: wire.Text(n.Status), Reason: wire.Text(n.Reason), Priority: wire.Text(n.Priority),
		Alerts: alerts, Grouped: n.Grouped, GroupLabels: encodePairs(n.GroupLabels),
		Folded: int64(n.Folded), FallbackFor: text(n.FallbackFor),
		Link: text(n.Link), ExternalUrl: text(n.ExternalURL), State: n.State,
	}
}

func encodePairs(pairs map[string]string) []string {
	list := make([]string, 0, 2*len(pairs))
	for name, value := range pairs {
		list = append(list, wire.Text(name), wire.Text(value))
	}
	return list
}

func encodeTime(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func decodeErrors(encoded []*wire.Error) error {
	errs := make([]error, len(encoded))
	for i, e := range encoded {
		if e.Setting != "" {
			errs[i] = &plugins.SettingError{Name: e.Setting, Cause: e.Message}
		} else {
			errs[i] = &plugins.SendError{Err: errors.New(e.Message), Permanent: e.Permanent, Wait: time.Duration(e.WaitNanoseconds)}
		}
	}
	return errors.Join(errs...)
}
