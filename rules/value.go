package rules

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belfry-alerts/belfry/plugins"
)

// value is a part of the rules that has been checked against its declaration.
type value struct {
	key    *key
	parent *value
	file   *file
	// name is the key under which it stands; a list's elements have the list's.
	name string
	at   Position
	// data is a scalar's meaning, and parts are those of a list, a map or an object.
	data  any
	parts []*value
	// reference is the first ${env:} or ${file:} in a scalar, and secrets are
	// the texts in it that no message may show.
	reference string
	secrets   []string
	// unsound says that it or a part of it is wrong, which has been reported, or
	// is a secret that is not at hand. Nothing more is to be said about it.
	unsound bool
}

func (v *value) markUnsound() {
	for ; v != nil; v = v.parent {
		v.unsound = true
	}
}

// field returns the part of that name, or nil.
func (v *value) field(name string) *value {
	for _, part := range v.all() {
		if part.name == name {
			return part
		}
	}
	return nil
}

func (v *value) has(name string) bool { return v.field(name) != nil }

func (v *value) sound() bool { return v != nil && !v.unsound }

func (v *value) all() []*value {
	if v == nil {
		return nil
	}
	return v.parts
}

// as returns a scalar's meaning, or the zero value if it has none.
func as[T any](v *value) (data T) {
	if v != nil {
		data, _ = v.data.(T)
	}
	return data
}

// get returns the meaning of an object's field, or else its declared default.
func get[T any](object *value, name string) (data T) {
	if v := object.field(name); v != nil || object == nil {
		return as[T](v)
	}
	if k := findKey(object.key.Fields, name); k.Default != "" {
		fallback, _ := convert(k, k.Default)
		return fallback.(T)
	}
	return data
}

// texts returns a list's elements, each once. It is nil only if there is no list.
func (v *value) texts() []string {
	if v == nil {
		return nil
	}
	list := make([]string, 0, len(v.parts))
	seen := map[string]bool{}
	for _, part := range v.parts {
		if text := as[string](part); !seen[text] {
			seen[text], list = true, append(list, text)
		}
	}
	return list
}

func (v *value) textMap() map[string]string {
	if v == nil {
		return nil
	}
	m := make(map[string]string, len(v.parts))
	for _, part := range v.parts {
		m[part.name] = as[string](part)
	}
	return m
}

// plain returns the value as encoding/json takes it.
func (v *value) plain() any {
	switch v.key.Kind {
	case plugins.KindList:
		list := make([]any, len(v.parts))
		for i, part := range v.parts {
			list[i] = part.plain()
		}
		return list
	case plugins.KindMap, plugins.KindObject:
		m := make(map[string]any, len(v.parts))
		for _, part := range v.parts {
			if data := part.plain(); data != nil || part.sound() {
				m[part.name] = data
			}
		}
		return m
	default:
		return v.data
	}
}

// locate follows a path such as "tls.ca_file" or "to.1" as far as it is written.
func (v *value) locate(path string) *value {
	for i, part := range v.parts {
		step := part.name
		if v.key.Kind == plugins.KindList {
			step = strconv.Itoa(i)
		}
		if rest, found := strings.CutPrefix(path+".", step+"."); found {
			return part.locate(strings.TrimSuffix(rest, "."))
		}
	}
	return v
}

func (v *value) allSecrets() []string {
	secrets := slices.Clone(v.secrets)
	for _, part := range v.parts {
		secrets = append(secrets, part.allSecrets()...)
	}
	return secrets
}

// markedSecret reports whether it, or anything that holds it, is declared secret.
func (v *value) markedSecret() bool {
	return v != nil && (v.key.Secret || v.parent.markedSecret())
}
