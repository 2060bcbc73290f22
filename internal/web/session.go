package web

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/prose"
)

const (
	nameCookie   = "belfry_name"
	noticeCookie = "belfry_notice"
	maxName      = 60
	nameLife     = 365 * 24 * time.Hour
	noticeLife   = 10 * time.Second
)

// notices are fixed texts, so that nobody can put words on the page through a cookie.
var notices = map[string]string{
	"acknowledged":   "Acknowledged. Reminders and escalation stop.",
	"unacknowledged": "The acknowledgement is taken back.",
	"silenced":       "The silence is saved.",
	"expired":        "The silence has ended.",
	"started":        "The run is started or queued.",
	"paused":         "The job is paused on every replica.",
	"resumed":        "The job is resumed.",
	"cancelled":      "The run is being cancelled.",
	"replayed":       "The present state is queued to be sent.",
	"discarded":      "Discarded without being sent.",
	"named":          "This browser remembers the name.",
	"signed-out":     "You are signed out.",
}

func (s *site) signInPage(r request) (answer, error) {
	if !s.guard.NeedsToken() {
		return redirect{to: localPath(r.field("next"))}, nil
	}
	return page{template: "signin", Title: "Sign in"}, nil
}

func (s *site) signIn(r request) (answer, error) {
	if s.guard.SignIn(r.w, r.Request, r.PostForm.Get("token")) != nil {
		return page{template: "signin", Title: "Sign in", Data: "Belfry knows no such token.", status: http.StatusUnauthorized}, nil
	}
	r.rememberName()
	return redirect{to: localPath(r.field("next"))}, nil
}

func (s *site) signOut(r request) (answer, error) {
	s.guard.SignOut(r.w, r.Request)
	return redirect{"sign-in", "signed-out"}, nil
}

// localPath turns an address on this site into a link from its top. Any other leads to the top.
func localPath(next string) string {
	to, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/") || to.Host != "" || path.Clean(to.Path) != to.Path {
		return ""
	}
	return to.RequestURI()[1:]
}

func (*site) youPage(request) (answer, error) {
	return page{template: "you", Section: "you", Title: "You"}, nil
}

func (*site) saveName(r request) (answer, error) {
	r.rememberName()
	return redirect{"you", "named"}, nil
}

// who is what the records say of the person who acts.
func (r request) who() string {
	r.rememberName()
	return access.CallerOf(r.Request).Who(r.name())
}

// name is the one in the form, or else the one that the browser remembers.
func (r request) name() string {
	name := r.PostForm.Get("by")
	if !r.PostForm.Has("by") {
		name, _ = url.QueryUnescape(r.cookie(nameCookie)) // a damaged cookie gives no name
	}
	return prose.Cut(maxName, strings.Join(strings.Fields(name), " "))
}

func (r request) rememberName() {
	if r.PostForm.Has("by") {
		r.setCookie(nameCookie, url.QueryEscape(r.name()), nameLife)
	}
}

func (r request) leaveNotice(key string) { r.setCookie(noticeCookie, key, noticeLife) }

func (r request) takeNotice() string {
	key := r.cookie(noticeCookie)
	if key != "" {
		r.setCookie(noticeCookie, "", -time.Second)
	}
	return notices[key]
}

func (r request) cookie(name string) string {
	if cookie, err := r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

func (r request) setCookie(name, value string, life time.Duration) {
	http.SetCookie(r.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode,
	})
}
