package amapi

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/internal/silences"
	"github.com/belfry-alerts/belfry/labels"
)

// silence is what is both posted and shown. In a post, an ID names the silence to change.
type silence struct {
	ID          string            `json:"id"`
	Matchers    []matcher         `json:"matchers"`
	CreatedBy   string            `json:"createdBy"`
	Comment     string            `json:"comment"`
	Annotations map[string]string `json:"annotations"`
}

type postedSilence struct {
	silence
	StartsAt intake.Time `json:"startsAt"`
	EndsAt   intake.Time `json:"endsAt"`
}

type savedSilence struct {
	silence
	StartsAt  time.Time `json:"startsAt"`
	EndsAt    time.Time `json:"endsAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	Status    struct {
		State silences.State `json:"state"`
	} `json:"status"`
}

type matcher struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	IsRegex bool   `json:"isRegex"`
	// IsEqual is true if it is left out.
	IsEqual *bool `json:"isEqual"`
}

func (m matcher) op() labels.Op {
	switch negated := m.IsEqual != nil && !*m.IsEqual; {
	case m.IsRegex && negated:
		return labels.NotRegexp
	case m.IsRegex:
		return labels.Regexp
	case negated:
		return labels.NotEqual
	default:
		return labels.Equal
	}
}

func showSilence(s *silences.Silence, now time.Time) savedSilence {
	shown := savedSilence{silence: silence{s.ID, nil, s.CreatedBy, s.Comment, s.Annotations}, StartsAt: s.StartsAt, EndsAt: s.EndsAt, UpdatedAt: s.UpdatedAt}
	shown.Status.State = s.State(now)
	if shown.Annotations == nil {
		shown.Annotations = map[string]string{}
	}
	for _, m := range s.Matchers {
		isRegex, isEqual := strings.HasSuffix(m.Op, "~"), strings.HasPrefix(m.Op, "=")
		shown.Matchers = append(shown.Matchers, matcher{m.Name, m.Value, isRegex, &isEqual})
	}
	return shown
}

func (a api) listSilences(w http.ResponseWriter, r *http.Request) error {
	p := paramsOf(r)
	wanted := map[silences.State]bool{
		silences.Active: p.wanted("active"), silences.Pending: p.wanted("pending"), silences.Expired: p.wanted("expired"),
	}
	filter := silences.MatchersOf(p.matchers("filter"))
	if p.err != nil {
		return p.err
	}
	a.Engine.CatchUp(r.Context())
	now := a.Engine.Now()
	reply.List(w, func(yield func(savedSilence) bool) {
		for _, s := range a.Engine.Silences.List() {
			// Here a filter is not evaluated: the silence must have that very matcher.
			lacks := func(m silences.Matcher) bool { return !slices.Contains(s.Matchers, m) }
			if wanted[s.State(now)] && !slices.ContainsFunc(filter, lacks) && !yield(showSilence(s, now)) {
				return
			}
		}
	})
	return nil
}

func (a api) getSilence(w http.ResponseWriter, r *http.Request) error {
	a.Engine.CatchUp(r.Context())
	s, err := a.Engine.Silences.Get(r.PathValue("id"))
	if err != nil {
		return err
	}
	reply.JSON(w, http.StatusOK, showSilence(s, a.Engine.Now()))
	return nil
}

func (a api) setSilence(w http.ResponseWriter, r *http.Request) error {
	var posted postedSilence
	if err := reply.ReadJSON(w, r, &posted, true); err != nil {
		return err
	}
	switch {
	case len(posted.Matchers) == 0 || len(posted.Matchers) > maxMatchers:
		return desk.BadRequest("matchers: a silence needs from 1 to %d", maxMatchers)
	case time.Time(posted.EndsAt).IsZero():
		return desk.BadRequest("endsAt: a silence needs one")
	}
	asked := silences.Silence{
		ID: posted.ID, StartsAt: time.Time(posted.StartsAt), EndsAt: time.Time(posted.EndsAt),
		CreatedBy: access.CallerOf(r).Who(posted.CreatedBy), Comment: posted.Comment, Annotations: posted.Annotations,
	}
	for _, m := range posted.Matchers {
		asked.Matchers = append(asked.Matchers, silences.Matcher{Name: m.Name, Op: m.op().String(), Value: m.Value})
	}
	a.Engine.CatchUp(r.Context())
	saved, err := a.Engine.Silences.Set(r.Context(), asked)
	if err != nil {
		return err
	}
	reply.JSON(w, http.StatusOK, map[string]string{"silenceID": saved.ID})
	return nil
}

func (a api) expireSilence(_ http.ResponseWriter, r *http.Request) error {
	return a.ExpireSilence(r.Context(), r.PathValue("id"), access.CallerOf(r).Who(""))
}
