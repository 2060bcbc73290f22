package http

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// secrets are the parts of a request that must not show if a server repeats them,
// longest first.
type secrets []string

// shortestSecret keeps values such as "1" and "true" from garbling a response.
const shortestSecret = 6

func secretsOf(request *http.Request) secrets {
	password, _ := request.URL.User.Password()
	found := secrets{request.URL.User.Username(), password}
	for pair := range strings.SplitSeq(request.URL.RawQuery, "&") {
		value := pair[strings.IndexByte(pair, '=')+1:]
		decoded, _ := url.QueryUnescape(value)
		found = append(found, value, decoded)
	}
	for name, values := range request.Header {
		if name != "User-Agent" && name != "Content-Type" && !strings.HasPrefix(name, "Accept") {
			_, credentials, _ := strings.Cut(values[0], " ")
			found = append(found, values[0], credentials)
		}
	}
	found = slices.DeleteFunc(found, func(value string) bool { return len(value) < shortestSecret })
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	return found
}

func (s secrets) hide(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
