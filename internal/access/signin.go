package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/rules"
)

const (
	cookieName   = "belfry_sign_in"
	signInLength = 30 * 24 * time.Hour
)

// SignIn sets a cookie that stands for a token, or returns ErrNoToken. The cookie
// holds no secret, works on every replica, and ends when the token changes.
func (g *Guard) SignIn(w http.ResponseWriter, r *http.Request, secret string) error {
	token := g.policy.Load().token(secret)
	if token == nil {
		return ErrNoToken
	}
	until := strconv.FormatInt(time.Now().Add(signInLength).Unix(), 10)
	g.setCookie(w, r, until+"."+signature(token, until), int(signInLength.Seconds()))
	return nil
}

// SignOut removes the cookie.
func (g *Guard) SignOut(w http.ResponseWriter, r *http.Request) { g.setCookie(w, r, "", -1) }

func (g *Guard) setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	p := g.policy.Load()
	host := hostOf(r.Host)
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true,
		Secure: r.TLS != nil || p.https && strings.EqualFold(host, p.externalHost),
		// Lax lets a link in a notification open the page. Admit refuses cross-site changes.
		SameSite: http.SameSiteLaxMode,
	})
}

func signature(token *rules.Token, until string) string {
	mac := hmac.New(sha256.New, []byte(token.Secret))
	mac.Write([]byte("sign-in until " + until))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (p *policy) signedIn(r *http.Request) *rules.Token {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return nil
	}
	until, signed, _ := strings.Cut(cookie.Value, ".")
	if seconds, err := strconv.ParseInt(until, 10, 64); err != nil || time.Now().Unix() > seconds {
		return nil
	}
	for _, token := range p.tokens {
		if hmac.Equal([]byte(signed), []byte(signature(token, until))) {
			return token
		}
	}
	return nil
}
