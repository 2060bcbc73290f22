package amapi

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/labels"
)

// maxMatchers bounds the work that one request can ask for.
const maxMatchers = 100

// params reads a query, and keeps the first mistake in it.
type params struct {
	url.Values
	err error
}

func paramsOf(r *http.Request) *params {
	values, err := reply.Query(r)
	return &params{values, err}
}

// wanted reads a parameter that selects a state. All are wanted unless they are turned off.
func (p *params) wanted(state string) bool {
	wanted, err := reply.Flag(p.Values, state, true)
	p.err = cmp.Or(p.err, err)
	return wanted
}

func (p *params) matchers(name string) (all labels.Matchers) {
	for _, text := range p.Values[name] {
		some, err := labels.ParseMatchers(text)
		if err != nil {
			p.fail(desk.BadRequest("%s: %w", name, err))
		}
		if all = append(all, some...); len(all) > maxMatchers {
			p.fail(desk.BadRequest("%s: there may be %d matchers", name, maxMatchers))
			return nil
		}
	}
	return all
}

// receivers returns matchers for the labels of a receiver.
func (p *params) receivers() labels.Matchers {
	all := p.matchers("receiver_matchers")
	if pattern := p.Get("receiver"); pattern != "" {
		byName, err := labels.NewMatcher("name", labels.Regexp, pattern)
		if err != nil {
			p.fail(desk.BadRequest("receiver: %w", err))
			return nil
		}
		all = append(all, byName)
	}
	return all
}

func (p *params) fail(err error) { p.err = cmp.Or(p.err, err) }
