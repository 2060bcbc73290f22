package plugins

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belfry-alerts/belfry/plugins/wire"
)

func decodeNotification(n *wire.Notification) Notification {
	alerts := make([]Alert, len(n.Alerts))
	for i, a := range n.Alerts {
		alerts[i] = Alert{
			ID: a.Id, Name: a.Name, Status: Status(a.Status), Priority: Priority(a.Priority), Unreported: a.Unreported,
			Labels: decodePairs(a.Labels), Annotations: decodePairs(a.Annotations),
			Summary: a.Summary, Description: a.Description, URL: a.Url,
			StartsAt: decodeTime(a.StartsAt), EndsAt: decodeTime(a.EndsAt),
			AckedBy: a.AckedBy, AckNote: a.AckNote,
		}
	}
	return Notification{
		ID: n.Id, Subject: n.Subject, Notifier: n.Notifier,
		Status: Status(n.Status), Reason: Reason(n.Reason), Priority: Priority(n.Priority),
		Alerts: alerts, Grouped: n.Grouped, GroupLabels: decodePairs(n.GroupLabels),
		Folded: int(n.Folded), FallbackFor: n.FallbackFor,
		Link: n.Link, ExternalURL: n.ExternalUrl, State: n.State,
	}
}

func decodePairs(list []string) map[string]string {
	if len(list) == 0 {
		return nil
	}
	pairs := make(map[string]string, len(list)/2)
	for i := 1; i < len(list); i += 2 {
		pairs[list[i-1]] = list[i]
	}
	return pairs
}

func decodeTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

func encodeError(err error) []*wire.Error {
	class := Classify(err)
	return []*wire.Error{{Message: wire.Text(err.Error()), Permanent: class.Permanent, WaitNanoseconds: int64(class.Wait)}}
}

// encodeRefusals takes a constructor's error apart into the settings that it names.
func encodeRefusals(err error) (refusals []*wire.Error) {
	if err == nil {
		return nil
	}
	if _, named := errors.AsType[*SettingError](err); !named {
		return encodeError(err)
	}
	switch err := err.(type) { //nolint:errorlint // this walks the tree, level by level
	case *SettingError:
		return []*wire.Error{{Setting: wire.Text(err.Name), Message: wire.Text(err.Cause)}}
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			refusals = append(refusals, encodeRefusals(part)...)
		}
		return refusals
	case interface{ Unwrap() error }:
		return encodeRefusals(err.Unwrap())
	}
	return encodeError(err)
}
