package rules

import (
	"strings"
	"unicode"
)

func (l *loader) buildSources() {
	entries := l.entries("sources", nil)
	l.collectURLNames(entries)
	for _, entry := range entries {
		with := entry.field("with")
		source := Source{
			Name:       get[string](entry, "name"),
			URI:        get[string](with, "uri"),
			Database:   get[string](with, "database"),
			Collection: get[string](with, "collection"),
			Recipient:  get[string](with, "recipient"),
		}
		if uri := with.field("uri"); uri.sound() && !strings.HasPrefix(source.URI, "mongodb://") && !strings.HasPrefix(source.URI, "mongodb+srv://") {
			l.fail(uri, "must start with mongodb:// or mongodb+srv://")
		}
		l.rules.Sources = append(l.rules.Sources, source)
	}
}

func (l *loader) buildTokens() {
	entries := l.entries("tokens", nil)
	l.collectNames(entries)
	holders := map[string]Position{}
	for _, entry := range entries {
		token := Token{Name: get[string](entry, "name"), Secret: l.credential(entry)}
		for _, ability := range entry.field("can").texts() {
			token.Can = append(token.Can, Ability(ability))
		}
		if secret := entry.field("secret"); secret.sound() {
			if first, taken := holders[token.Secret]; taken {
				l.fail(secret, "is the same as that of the token at %s, so the two cannot be told apart", first)
			}
			holders[token.Secret] = entry.at
		}
		l.rules.Tokens = append(l.rules.Tokens, token)
	}
}

// credential returns an entry's `secret`, which a caller must be able to send.
func (l *loader) credential(entry *value) string {
	v := entry.field("secret")
	secret := strings.TrimSpace(as[string](v))
	switch {
	case !v.sound():
	case secret == "":
		l.fail(v, "must not be empty")
	case strings.ContainsFunc(secret, unicode.IsControl):
		l.fail(v, "must be one line of text")
	default:
		l.keepSecret(v, secret)
	}
	return secret
}
