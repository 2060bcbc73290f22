package plugins

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// Kind is the shape of a setting's value.
type Kind string

// The kinds of setting, and the Go types that stand for them.
const (
	KindString   Kind = "string"
	KindBool     Kind = "bool"
	KindInt      Kind = "int"
	KindFloat    Kind = "float"
	KindDuration Kind = "duration" // time.Duration; rules write 90s, 5m or 1d
	KindPath     Kind = "path"     // Path
	KindList     Kind = "list"     // a slice; rules may write a lone element
	KindMap      Kind = "map"      // a map with string keys
	KindObject   Kind = "object"   // a struct
	KindAny      Kind = "any"      // an interface: whatever JSON can hold
)

// Path is the name of a file. Belfry resolves it against the rules file's folder.
type Path string

// Setting describes one key under `with`. It is read from a struct field:
//
//	URL string `json:"url" required:"true" secret:"true" doc:"Where to post."`
//	Mode string `json:"mode" enum:"fast,safe"`
//
// The fields of an embedded struct count as the outer struct's own.
type Setting struct {
	Name     string `json:"name,omitempty"`
	Kind     Kind   `json:"kind"`
	Doc      string `json:"doc,omitempty"`
	Required bool   `json:"required,omitempty"`
	// Secret keeps the value out of logs, errors and pages, even if the rules spell it out.
	Secret bool `json:"secret,omitempty"`
	// Enum lists the allowed values. Rules may write them in any letter case.
	Enum []string `json:"enum,omitempty"`
	// Default is the default value as people would write it, for documentation.
	Default string `json:"default,omitempty"`
	// Elem describes the elements of a list or the values of a map.
	Elem *Setting `json:"elem,omitempty"`
	// Fields describes an object.
	Fields []Setting `json:"fields,omitempty"`
}

func describe(defaults any) []Setting { return describeValue(reflect.ValueOf(defaults)).Fields }

func describeValue(v reflect.Value) Setting {
	switch t := v.Type(); t.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return describeValue(reflect.Zero(t.Elem()))
		}
		return describeValue(v.Elem())
	case reflect.Struct:
		return Setting{Kind: KindObject, Fields: describeFields(v)}
	case reflect.Slice:
		return Setting{Kind: KindList, Elem: new(describeValue(reflect.Zero(t.Elem())))}
	case reflect.Map:
		return Setting{Kind: KindMap, Elem: new(describeValue(reflect.Zero(t.Elem())))}
	default:
		setting := Setting{Kind: scalarKind(v)}
		if !v.IsZero() {
			setting.Default = fmt.Sprint(v.Interface())
		}
		return setting
	}
}

func describeFields(v reflect.Value) []Setting {
	var fields []Setting
	for field, value := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		setting := describeValue(value)
		if name == "" && field.Anonymous {
			fields = append(fields, setting.Fields...)
			continue
		}
		if setting.Name = name; name == "" {
			setting.Name = strings.ToLower(field.Name)
		}
		setting.Doc = field.Tag.Get("doc")
		setting.Required = field.Tag.Get("required") == "true"
		setting.Secret = field.Tag.Get("secret") == "true"
		if enum := field.Tag.Get("enum"); enum != "" {
			setting.Enum = strings.Split(enum, ",")
		}
		fields = append(fields, setting)
	}
	return fields
}

func scalarKind(v reflect.Value) Kind {
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		return KindDuration
	case v.Type() == reflect.TypeFor[Path]():
		return KindPath
	case v.Kind() == reflect.String:
		return KindString
	case v.Kind() == reflect.Bool:
		return KindBool
	case v.CanInt(), v.CanUint():
		return KindInt
	case v.CanFloat():
		return KindFloat
	default:
		return KindAny
	}
}
