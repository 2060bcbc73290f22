package web

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/rules"
)

//go:embed templates assets
var files embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

var errNoPage = errors.New("there is no page at this address")

func serveAsset(w http.ResponseWriter, r *http.Request) {
	content, err := files.ReadFile("assets/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Browsers ask each time, so a new release never meets an old style sheet.
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, r.PathValue("name"), time.Time{}, bytes.NewReader(content))
}

// templates holds each page's template from its first use on, so an idle replica holds none.
type templates struct {
	mu     sync.Mutex
	parsed map[string]*template.Template
}

func (s *site) template(name string) *template.Template {
	t := &s.templates
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.parsed == nil {
		t.parsed = map[string]*template.Template{}
	}
	if t.parsed[name] == nil {
		t.parsed[name] = template.Must(template.New("layout.html").Funcs(s.functions()).
			ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/"+name+".html"))
	}
	return t.parsed[name]
}

// page is a template, with what it shows.
type page struct {
	template string
	// Section is the entry of the menu that it belongs to.
	Section, Title string
	Data           any
	// status defaults to 200.
	status int
}

// frame is a page with what every page shows around it.
type frame struct {
	page
	request request
	// Root and Here are the links to the top of the site and to this page.
	Root, Here string
	Now        time.Time
	Caller     access.Caller
	// Name is the one that the browser remembers.
	Name, Notice string
	// Belfry is nil for those who may not read.
	Belfry   *desk.Status
	Troubles []string
	// Live says that the script may fetch the page again.
	Live bool
}

func (p page) send(s *site, r request) {
	f := frame{
		page: p, request: r, Root: r.root(), Here: r.origin(), Now: s.Now(),
		Caller: access.CallerOf(r.Request), Name: r.name(), Notice: r.takeNotice(),
	}
	if f.Caller.May(rules.CanRead) && p.Section != "" {
		f.Belfry, f.Live = new(s.Status()), r.Method == http.MethodGet
		f.Troubles = troublesOf(f.Belfry, f.Now)
	}
	var body bytes.Buffer
	if err := s.template(p.template).Execute(&body, &f); err != nil {
		http.Error(r.w, "Belfry could not draw this page: "+s.Redact(err.Error()), http.StatusInternalServerError)
		return
	}
	header := r.w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	r.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = body.WriteTo(r.w) // only a browser that has left can make this fail
}

// Operates reports whether the page shows its actions.
func (f *frame) Operates() bool { return f.Caller.May(rules.CanOperate) }

// Field is a value of the page's query or form.
func (f *frame) Field(name string) string { return f.request.field(name) }

// With links to the first page of this list, with one value of its query changed.
func (f *frame) With(name, value string) string {
	query := url.Values{}
	maps.Copy(query, f.request.Form)
	query.Del("after")
	query.Set(name, value)
	maps.DeleteFunc(query, func(name string, _ []string) bool { return query.Get(name) == "" })
	return strings.TrimSuffix("."+f.request.URL.EscapedPath()+"?"+query.Encode(), "?")
}

// pager links to a list's first page and to its next, where there are such.
type pager struct{ First, Next string }

// Pager takes the cursor of the next page.
func (f *frame) Pager(next string) (p pager) {
	if f.Field("after") != "" {
		p.First = f.With("after", "")
	}
	if next != "" {
		p.Next = f.With("after", next)
	}
	return p
}

// redirect leads to a page of the site, which shows a notice once.
type redirect struct{ to, notice string }

func (to redirect) send(_ *site, r request) {
	if to.notice != "" {
		r.leaveNotice(to.notice)
	}
	// http.Redirect would make the path absolute, and lose a proxy's prefix.
	r.w.Header().Set("Location", r.root()+to.to)
	r.w.WriteHeader(http.StatusSeeOther)
}

// failure is an error as a page tells it.
type failure struct{ Cause, Advice, Link, LinkText string }

func (s *site) errorPage(r request, err error) page {
	p := page{template: "error", Section: "none", status: reply.StatusOf(err)}
	if errors.Is(err, errNoPage) {
		p.status = http.StatusNotFound
	}
	f := failure{Cause: s.explain(err), LinkText: "See the alerts", Link: "alerts"}
	switch p.status {
	case http.StatusNotFound:
		p.Title, f.Advice = "Not found", "The link may be mistyped, or what it led to is no longer kept."
	case http.StatusForbidden:
		p.Title, f.Link, f.LinkText = "Not allowed", link("sign-in", "next", "/"+r.origin()), "Sign in with another token"
	case http.StatusServiceUnavailable:
		p.Title, f.Link, f.LinkText = "Belfry cannot answer that now", "status", "See how Belfry is"
	default:
		p.Title = "That did not work"
	}
	if r.Method == http.MethodPost && p.status != http.StatusForbidden {
		f.Advice, f.Link, f.LinkText = "", r.origin(), "Go back"
	}
	p.Data = f
	return p
}

// explain makes a sentence of an error, without any secret.
func (s *site) explain(err error) string {
	return capital(strings.TrimSuffix(s.Redact(err.Error()), ".")) + "."
}
