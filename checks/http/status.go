package http

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry-alerts/belfry/plugins"
)

// statuses is a set of accepted status codes.
type statuses struct {
	spans []span
	text  string
}

type span struct{ first, last int }

func parseStatuses(list []string) (statuses, error) {
	if len(list) == 0 {
		list = []string{"2xx"}
	}
	accepted := statuses{text: strings.Join(list, " or ")}
	var errs []error
	for i, text := range list {
		text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
		from, to, isSpan := strings.Cut(text, "-")
		if !isSpan {
			from, to = strings.Replace(text, "xx", "00", 1), strings.Replace(text, "xx", "99", 1)
		}
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if first < 100 || last < first || last > 599 {
			errs = append(errs, plugins.BadSetting("status."+strconv.Itoa(i), "%.40q is not a status such as 200, 2xx or 200-204", list[i]))
		}
		accepted.spans = append(accepted.spans, span{first, last})
	}
	return accepted, errors.Join(errs...)
}

func (s statuses) has(code int) bool {
	return slices.ContainsFunc(s.spans, func(s span) bool { return s.first <= code && code <= s.last })
}

// statusLine uses the standard's wording, since a server's own may hold anything.
func statusLine(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}
