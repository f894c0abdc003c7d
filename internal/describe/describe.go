// Package describe puts definitions into the config file's words, with their secrets left out.
package describe

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/secret"
)

// A Field is one key of a definition, with its value on one line.
type Field struct{ Key, Value string }

// Fields returns the keys that a struct of package spec has values for, in the order in which they are declared.
func Fields[T any](definition T) (fields []Field) {
	for key, value := range members(reflect.ValueOf(definition)) {
		fields = append(fields, Field{Key: key, Value: text(key, value)})
	}
	return fields
}

// members yields the keys and values of a struct, less those that are zero, or of a map.
func members(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		if v.Kind() == reflect.Map {
			keys := v.MapKeys()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			for _, key := range keys {
				if !yield(fmt.Sprint(key), v.MapIndex(key)) {
					break
				}
			}
			return
		}
		for _, f := range keyedFields(v.Type()) {
			if value := v.FieldByIndex(f.index); !value.IsZero() && !yield(f.key, value) {
				return
			}
		}
	}
}

type keyedField struct {
	key   string
	index []int
}

// knownFields remembers the answers of keyedFields by type, since listing fields costs far more than reading them.
var knownFields sync.Map

// keyedFields returns the fields of a struct that have a key in the config file.
func keyedFields(t reflect.Type) []keyedField {
	known, _ := knownFields.Load(t)
	if fields, ok := known.([]keyedField); ok {
		return fields
	}
	var fields []keyedField
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields = append(fields, keyedField{key: key, index: f.Index})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// A long list or text is cut short.
const (
	mostShown   = 10
	longestText = 80
)

const hidden = secret.Mask

// text returns the value of a key as a file would have it on one line.
func text(key string, v reflect.Value) string {
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Duration](), v.Type() == reflect.TypeFor[time.Time]():
		return fmt.Sprint(v)
	case v.Kind() == reflect.String:
		return word(key, secret.Redact(v.String()))
	case v.Kind() == reflect.Slice:
		var items []string
		for i := range min(v.Len(), mostShown) {
			items = append(items, text(key, v.Index(i)))
		}
		if v.Len() > mostShown {
			items = append(items, fmt.Sprintf("and %d more", v.Len()-mostShown))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case v.Kind() == reflect.Struct, v.Kind() == reflect.Map:
		var items []string
		for name, value := range members(v) {
			shown := text(name, value)
			if v.Kind() == reflect.Map && rules.IsSecret(name) && !value.IsZero() {
				shown = hidden
			}
			items = append(items, name+": "+shown)
		}
		return "{" + strings.Join(items, ", ") + "}"
	default:
		return fmt.Sprint(v)
	}
}

func word(key, value string) string {
	switch key {
	case "users":
		value, _, _ = strings.Cut(value, ":")
	case "url", "path":
		isPattern := strings.ContainsAny(value, `\(`)
		if before, _, hasQuery := strings.Cut(value, "?"); hasQuery && !isPattern {
			value = before + "?" + hidden
		}
	case "secret", "password", "certificate", "hmac_key", "pem":
		return hidden
	}
	if len(value) > longestText {
		return fmt.Sprintf("%.40q and %d bytes more", value, len(value)-40)
	}
	if value == "" || strings.ContainsAny(value, "\n\r\t,{}[]") {
		return strconv.Quote(value)
	}
	return value
}
