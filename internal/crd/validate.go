package crd

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Validate checks what templates take for granted: types, required fields, enums and numeric bounds. Patterns,
// lengths and CEL rules are left to the API server.
func (s Schema) Validate(document map[string]any) []string { return s.validate(document, "") }

func (s Schema) validate(value any, path string) (problems []string) {
	if s == nil || value == nil {
		return nil
	}
	report := func(format string, args ...any) {
		problems = append(problems, strings.TrimPrefix(path, ".")+fmt.Sprintf(format, args...))
	}
	if want, _ := s["type"].(string); want != "" && want != typeOf(value) && (want != "number" || typeOf(value) != "integer") {
		report(" must be of type %s, not %s", want, typeOf(value))
		return problems
	}
	if allowed, _ := s["enum"].([]any); allowed != nil && !slices.ContainsFunc(allowed, func(a any) bool { return asJSON(a) == asJSON(value) }) {
		report(" must be one of %s", asJSON(allowed))
	}
	if n, isNumber := number(value); isNumber {
		if least, bounded := number(s["minimum"]); bounded && n < least {
			report(" must not be below %v", s["minimum"])
		}
		if most, bounded := number(s["maximum"]); bounded && n > most {
			report(" must not be above %v", s["maximum"])
		}
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			problems = append(problems, s.at("items").validate(item, fmt.Sprintf("%s[%d]", path, i))...)
		}
	case map[string]any:
		required, _ := s["required"].([]any)
		for _, key := range required {
			if _, set := value[fmt.Sprint(key)]; !set {
				problems = append(problems, strings.TrimPrefix(fmt.Sprint(path, ".", key, " is required"), "."))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			problems = append(problems, s.field(key).validate(value[key], path+"."+key)...)
		}
	}
	return problems
}

func asJSON(value any) string {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return string(data)
}

func number(value any) (float64, bool) {
	if whole, ok := value.(int64); ok {
		return float64(whole), true
	}
	n, ok := value.(float64)
	return n, ok
}

func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	if n, _ := number(value); n == math.Trunc(n) {
		return "integer"
	}
	return "number"
}
