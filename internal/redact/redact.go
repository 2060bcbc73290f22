// Package redact takes known secrets out of text before it is logged, stored or shown.
package redact

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// shortest keeps a setting such as ${env:RETRIES} from blanking out every 3.
const shortest = 4

// Redactor knows every secret that this process has had, since an old one may
// still work. The zero value knows none.
type Redactor struct {
	mu       sync.Mutex
	forms    map[string]bool
	replacer atomic.Pointer[strings.Replacer]
}

// Add makes secrets known, as they are and as URLs and quotes would show them.
func (r *Redactor) Add(secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.forms == nil {
		r.forms = map[string]bool{}
	}
	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); len(secret) >= shortest {
			for _, form := range []string{secret, quoted[1 : len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret)} {
				r.forms[form] = true
			}
		}
	}
	// The longest come first, so that a secret within another leaves nothing of that.
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(r.forms), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, form, "[secret]")
	}
	if len(pairs) > 0 {
		r.replacer.Store(strings.NewReplacer(pairs...))
	}
}

// Text returns a text with each secret replaced.
func (r *Redactor) Text(text string) string {
	if replacer := r.replacer.Load(); replacer != nil {
		return replacer.Replace(text)
	}
	return text
}

// Attr is a slog.HandlerOptions.ReplaceAttr that redacts messages and values.
func (r *Redactor) Attr(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Value.Kind() {
	case slog.KindString:
		attr.Value = slog.StringValue(r.Text(attr.Value.String()))
	case slog.KindAny:
		attr.Value = slog.StringValue(r.Text(fmt.Sprint(attr.Value.Any())))
	default:
	}
	return attr
}
