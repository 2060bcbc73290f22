package rules

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/belfry-alerts/belfry/plugins"
)

type schema = map[string]any

// Schema returns a JSON Schema (draft 7) of a rules file, for editors. It knows the
// settings of the given types and lets others pass, since a plugin may serve them.
func Schema(types plugins.Catalog) ([]byte, error) {
	var notifiers, checks []plugins.Info
	for _, t := range types.Notifiers {
		notifiers = append(notifiers, t.Info)
	}
	for _, t := range types.Checks {
		checks = append(checks, t.Info)
	}
	typesOf := map[string][]plugins.Info{"notifiers": notifiers, "jobs": checks, "checks": checks}

	root := objectSchema(topLevelKeys())
	for _, s := range sections() {
		root["properties"].(schema)[s.name] = schema{
			"description": s.doc, "type": []string{"array", "null"}, "items": entrySchema(&s, typesOf[s.name]),
		}
	}
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "Belfry rules"
	root["patternProperties"] = schema{"^x-": true}
	return json.MarshalIndent(root, "", "  ")
}

func entrySchema(s *section, types []plugins.Info) schema {
	entry := objectSchema(s.keys)
	conditions := []schema{{"type": "object"}}
	for _, choice := range s.choices {
		var options []schema
		for _, name := range choice {
			options = append(options, schema{"required": []string{name}})
		}
		conditions = append(conditions, schema{"oneOf": options})
	}
	var typeNames []string
	for _, info := range types {
		typeNames = append(typeNames, info.Name)
		then := objectSchema([]key{*findKey(withSettings(s.entry(), info.Settings).Fields, "with")})
		delete(then, "additionalProperties")
		conditions = append(conditions, schema{
			"if":   schema{"required": []string{"type"}, "properties": schema{"type": schema{"const": info.Name}}},
			"then": then,
		})
	}
	if typeNames != nil {
		entry["properties"].(schema)["type"].(schema)["examples"] = typeNames
	}
	dependencies := schema{}
	for name, needed := range s.needs {
		dependencies[name] = []string{needed}
	}
	entry["allOf"], entry["dependencies"] = conditions, dependencies
	return entry
}

func objectSchema(keys []key) schema {
	properties, needed := schema{}, []string{}
	for _, k := range keys {
		property := valueSchema(&k)
		if k.Doc != "" {
			property["description"] = k.Doc
		}
		if k.Default != "" && !k.Secret {
			property["default"] = defaultOf(&k)
		}
		if properties[k.Name] = property; k.Required {
			needed = append(needed, k.Name)
		}
	}
	object := schema{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if len(needed) > 0 {
		object["type"], object["required"] = "object", needed
	}
	return object
}

func defaultOf(k *key) any {
	switch data, _ := convert(k, k.Default); data.(type) {
	case bool, int, float64:
		return data
	default:
		return k.Default
	}
}

func valueSchema(k *key) schema {
	text := schema{"type": []string{"string", "number", "boolean"}}
	switch k.Kind {
	case plugins.KindObject:
		return objectSchema(k.Fields)
	case plugins.KindMap:
		return schema{"type": []string{"object", "null"}, "additionalProperties": valueSchema(k.Elem)}
	case plugins.KindList:
		element := valueSchema(k.Elem)
		return anyOf(schema{"type": "array", "items": element}, element)
	case plugins.KindAny:
		return schema{}
	case kindWith:
		return schema{"type": []string{"object", "null"}}
	case kindMatchers:
		return schema{"type": []string{"string", "array", "object"}, "items": schema{"type": "string"}, "additionalProperties": text}
	}
	if forms := scalarForms(k); forms != nil {
		return anyOf(append(forms, pattern(`\$\{(env|file):`))...)
	}
	return text
}

// scalarForms lists the ways to write a scalar, or returns nil if any text may do.
func scalarForms(k *key) []schema {
	const duration = `^\s*\+?(0|([0-9.]+\s*([nNuUµμmM]?[sS]|[mMhHdDwW])\s*)+)$`
	if len(k.Enum) > 0 {
		return []schema{{"enum": k.Enum}, anyCase(k.Enum...)}
	}
	switch k.Kind {
	case plugins.KindBool:
		return []schema{{"type": "boolean"}, {"enum": []int{0, 1}}, anyCase("true", "false", "yes", "no", "on", "off", "0", "1")}
	case plugins.KindInt:
		return []schema{{"type": "integer"}, pattern(`^[-+]?[0-9]+$`)}
	case kindCount:
		return []schema{{"type": "integer", "minimum": 0}, pattern(`^[0-9]+$`)}
	case kindTimes:
		return []schema{{"type": "integer", "minimum": 1}, pattern(`^0*[1-9][0-9]*$`)}
	case plugins.KindFloat:
		return []schema{{"type": "number"}, pattern(`^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$`)}
	case plugins.KindDuration:
		return []schema{{"const": 0}, pattern(duration)}
	case kindSpan, kindInterval:
		return []schema{pattern(duration)}
	case kindClock:
		return []schema{pattern(`^[012]?[0-9](:[0-5][0-9]){1,2}$`)}
	default:
		return nil
	}
}

func anyOf(options ...schema) schema { return schema{"anyOf": options} }

func pattern(expression string) schema { return schema{"type": "string", "pattern": expression} }

// anyCase spells out both cases of each letter, since a schema's patterns take no flags.
func anyCase(words ...string) schema {
	spelt := make([]string, len(words))
	for i, word := range words {
		for _, r := range word {
			if lower, upper := strings.ToLower(string(r)), strings.ToUpper(string(r)); lower != upper {
				spelt[i] += "[" + lower + upper + "]"
			} else {
				spelt[i] += regexp.QuoteMeta(lower)
			}
		}
	}
	return pattern("^(" + strings.Join(spelt, "|") + ")$")
}
