// Package silences holds the silences that people set: in the store, and as a
// copy on each replica.
package silences

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
)

const (
	// retention is how long an expired silence can still be looked up.
	retention = 7 * 24 * time.Hour
	maxLive   = 10_000
	maxSize   = 64 << 10
)

// The errors that are the caller's doing.
var (
	ErrNotFound = errors.New("there is no such silence")
	ErrInvalid  = errors.New("the silence cannot be saved")
)

// Matcher is a labels.Matcher as it is stored and shown.
type Matcher struct {
	Name string `json:"name"`
	// Op is =, !=, =~ or !~.
	Op    string `json:"op"`
	Value string `json:"value"`
}

// Silence mutes the alerts that match, for a time.
type Silence struct {
	ID          string            `json:"id"`
	Matchers    []Matcher         `json:"matchers"`
	StartsAt    time.Time         `json:"starts_at"`
	EndsAt      time.Time         `json:"ends_at"`
	CreatedBy   string            `json:"created_by"`
	Comment     string            `json:"comment"`
	Annotations map[string]string `json:"annotations,omitempty"`
	UpdatedAt   time.Time         `json:"updated_at"`
	// ExpiredBy names whoever ended it early.
	ExpiredBy string `json:"expired_by,omitempty"`
	// KeepUntil is past every end that the silence ever had, so that no old copy can outlive the record and revive it.
	KeepUntil time.Time `json:"keep_until"`

	compiled labels.Matchers
}

// State is where a silence stands in time.
type State string

// The states, as Alertmanager names them.
const (
	Pending State = "pending"
	Active  State = "active"
	Expired State = "expired"
)

// State returns the silence's state at a time.
func (s *Silence) State(now time.Time) State {
	switch {
	case !now.Before(s.EndsAt):
		return Expired
	case now.Before(s.StartsAt) && s.StartsAt.After(s.UpdatedAt):
		// One that began as it was saved holds at once, also where the clock is a little behind.
		return Pending
	default:
		return Active
	}
}

// Match returns the matchers of a silence that was saved.
func (s *Silence) Match() labels.Matchers { return s.compiled }

// MatchersOf converts matchers for a Silence.
func MatchersOf(matchers labels.Matchers) []Matcher {
	list := make([]Matcher, len(matchers))
	for i, m := range matchers {
		list[i] = Matcher{m.Name, m.Op.String(), m.Value}
	}
	return list
}

func (s *Silence) compile() error {
	ops := []labels.Op{labels.Equal, labels.NotEqual, labels.Regexp, labels.NotRegexp}
	s.compiled = nil
	for _, m := range s.Matchers {
		i := slices.IndexFunc(ops, func(op labels.Op) bool { return op.String() == m.Op })
		if i < 0 || m.Name == "" {
			return errors.New("each matcher needs a name, and one of =, !=, =~ and !~")
		}
		matcher, err := labels.NewMatcher(m.Name, ops[i], m.Value)
		if err != nil {
			return err
		}
		s.compiled = append(s.compiled, alerts.ForMatchable(matcher))
	}
	return nil
}

func (s *Silence) validate(now time.Time) error {
	err := s.compile()
	switch {
	case err != nil:
	case !slices.ContainsFunc(s.compiled, func(m labels.Matcher) bool { return !m.MatchesValue("") }):
		err = errors.New("at least one matcher must not match the empty string, or it could mute everything")
	case !s.EndsAt.After(now):
		err = errors.New("its end is in the past")
	case !s.EndsAt.After(s.StartsAt):
		err = errors.New("its end is not after its start")
	case s.EndsAt.Year() > 9000:
		err = errors.New("its end is after the year 9000")
	case s.size() > maxSize:
		err = errors.New("its texts and matchers are over 64 KB")
	default:
		return nil
	}
	return fmt.Errorf("%w: %w", ErrInvalid, err)
}

func (s *Silence) size() int {
	size := len(s.Comment) + len(s.CreatedBy)
	for _, m := range s.Matchers {
		size += len(m.Name) + len(m.Op) + len(m.Value)
	}
	for name, value := range s.Annotations {
		size += len(name) + len(value) + 1
	}
	return size
}
