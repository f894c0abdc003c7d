package labels

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb"
)

// vocabulary has each key, without the prefix. It follows from the fields of [Set], and so from those of
// [lb.Service]: a field's key is its `label` tag or else its JSON name, and the tag `label:"-"` leaves it out.
var vocabulary = fieldsOf(reflect.TypeFor[Set](), "", nil)

// A field is where a key's value goes.
type field struct {
	// index leads to it from a Set.
	index []int
	// isMap is whether the key goes on with a dot and the name of an entry.
	isMap bool
}

func fieldsOf(t reflect.Type, prefix string, parent []int) map[string]field {
	fields := map[string]field{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(cmp.Or(f.Tag.Get("label"), f.Tag.Get("json")), ",")
		index := slices.Concat(parent, f.Index)
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case name == "-" || !f.IsExported():
		case inner.Kind() != reflect.Struct:
			fields[prefix+name] = field{index: index, isMap: inner.Kind() == reflect.Map}
		case name == "":
			maps.Copy(fields, fieldsOf(inner, prefix, index))
		default:
			maps.Copy(fields, fieldsOf(inner, prefix+name+".", index))
		}
	}
	return fields
}

// setAll is set for all the labels of one key. The values of a list add up, and any others must mean the same.
func (s *Set) setAll(repeats List) (known bool, err error) {
	first := repeats[0]
	known, err = s.set(first.key, first.value)
	if !known || err != nil || len(repeats) == 1 {
		return known, err
	}
	if f, ok := vocabulary[first.key]; ok {
		if list, isList := f.in(s).Addr().Interface().(*[]string); isList {
			*list, err = joinLists(repeats)
			return true, err
		}
	}
	for _, other := range repeats[1:] {
		if !meanTheSame(first, other) {
			return true, fmt.Errorf("takes one value, and is given both %.60q and %.60q", first.value, other.value)
		}
	}
	return true, nil
}

func joinLists(repeats List) (all []string, err error) {
	for _, l := range repeats {
		items, err := parseList(l.value)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

func meanTheSame(a, b label) bool {
	var withA, withB Set
	_, errA := withA.set(a.key, a.value)
	_, errB := withB.set(b.key, b.value)
	return errA == nil && errB == nil && reflect.DeepEqual(withA, withB)
}

// set stores the value of a key, and reports whether there is such a key.
func (s *Set) set(key, value string) (known bool, err error) {
	if f, ok := vocabulary[key]; ok && !f.isMap {
		return true, parseInto(f.in(s), key, value)
	}
	kind, name, _ := strings.Cut(key, ".")
	f := vocabulary[kind]
	if !f.isMap || name == "" {
		return false, nil
	}
	entries := f.in(s)
	if entries.IsNil() {
		entries.Set(reflect.MakeMap(entries.Type()))
	}
	entries.SetMapIndex(reflect.ValueOf(name), reflect.ValueOf(value))
	return true, nil
}

// in returns the field in a Set, and makes the structs that are on the way to it.
func (f field) in(s *Set) reflect.Value {
	v := reflect.ValueOf(s)
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}

// parseInto reads a value by its field's type. Whether it is within its limits is for [Set.Validate] to say.
func parseInto(v reflect.Value, key, text string) (err error) {
	switch to := v.Addr().Interface().(type) {
	case *string:
		*to = text
	case *bool:
		*to, err = config.ParseBool(text)
	case **bool:
		*to = new(bool)
		**to, err = config.ParseBool(text)
	case *time.Duration:
		*to, err = config.ParseDuration(text)
		if err == nil && *to == 0 && !config.MayBeZero(key) {
			err = config.ErrZero
		}
	case **time.Duration:
		*to = new(time.Duration)
		**to, err = config.ParseDuration(text)
	case *lb.Size:
		*to, err = config.ParseSize(text)
	case *[]string:
		*to, err = parseList(text)
	case *int: // zero stands for the default, so it cannot be given
		*to, err = parseNumber(text, 1)
		if key == "weight" && (err != nil || valid.Weight(*to) != nil) {
			err = fmt.Errorf("%.60q is not a number from 1 to 256", text)
		}
	case **int:
		*to = new(int)
		**to, err = parseNumber(text, 0)
	default: // a keyword, of a named string type
		v.SetString(strings.ToLower(text))
	}
	return err
}

func parseList(text string) ([]string, error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
	if len(items) == 0 {
		return nil, errors.New("is empty")
	}
	return items, nil
}

func parseNumber(text string, least int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, fmt.Errorf("%.60q is not a number from %d up", text, least)
	}
	return n, nil
}
