package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/lb"
)

// decode fills the struct that target points to, by its json tags.
//
// The YAML library's own decoder would stop short of what people need: it
// takes "30" for a duration of 30 ns, refuses a quoted number, and cannot
// suggest a key.
func (d *document) decode(target any) { d.decodeAt(d.root, target) }

func (d *document) decodeAt(n *yaml.Node, target any) {
	dec := decoder{document: d, fields: map[reflect.Type]map[string][]int{}, items: map[reflect.Type]int{}}
	dec.value(n, "", reflect.ValueOf(target).Elem())
}

type decoder struct {
	*document
	fields map[reflect.Type]map[string][]int
	// items counts the items of all the lists of each type.
	items map[reflect.Type]int
	// under is the key of the nearest field of a struct.
	under string
}

func (d decoder) value(n *yaml.Node, key string, v reflect.Value) {
	n = unalias(n)
	if isNull(n) || !d.countValue(n) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, key, v.Elem())
	case reflect.Struct:
		if t, isTime := reflect.TypeAssert[*time.Time](v.Addr()); isTime {
			if t.UnmarshalText([]byte(n.Value)) != nil {
				d.fail(n, fmt.Errorf("%.60s must be a time such as 2026-01-31T12:00:00Z", key))
			}
		} else if d.expect(n, yaml.MappingNode, key) {
			d.structure(n, v)
		}
	case reflect.Map:
		if d.expect(n, yaml.MappingNode, key) {
			v.Set(reflect.MakeMap(v.Type()))
			for name, value := range d.entries(n) {
				k := reflect.New(v.Type().Key()).Elem()
				item := reflect.New(v.Type().Elem()).Elem()
				if d.expect(name, yaml.ScalarNode, key) {
					d.scalar(name, name.Value, key, k)
				}
				d.value(value, name.Value, item)
				v.SetMapIndex(k, item)
			}
		}
	case reflect.Slice:
		items := n.Content
		if n.Kind == yaml.ScalarNode && v.Type().Elem().Kind() == reflect.String {
			items = []*yaml.Node{n} // one string is a list of one
		} else if !d.expect(n, yaml.SequenceNode, key) || len(items) == 0 {
			return
		}
		if !d.admits(n, key, v.Type().Elem(), len(items)) {
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		itemKey := "each item of " + key
		for i, item := range items {
			d.value(item, itemKey, v.Index(i))
		}
	default:
		if !d.expect(n, yaml.ScalarNode, key) {
			return
		}
		text, err := d.expander.expand(n, d.under, v.Type() == reflect.TypeFor[string]())
		if err != nil {
			d.unread.Add(n.Line)
			d.fail(n, fmt.Errorf("%.60s: %w", key, err))
			return
		}
		d.scalar(n, text, key, v)
	}
}

func (d decoder) scalar(n *yaml.Node, text, key string, v reflect.Value) {
	err := parseScalar(text, v)
	if err != nil && text != n.Value { // the error would quote the value
		err = fmt.Errorf("%.80s has no value of the right form", n.Value)
	}
	if err != nil {
		d.fail(n, fmt.Errorf("%.60s: %w", key, err))
	}
}

// admits counts the items of a list, null ones too, and reports whether they are within the limit for their type.
func (d decoder) admits(list *yaml.Node, key string, item reflect.Type, count int) bool {
	limit := maxValues
	if item.Kind() == reflect.Struct {
		limit = cmp.Or(itemLimits[item], maxItems)
	}
	d.items[item] += count
	switch {
	case d.items[item] <= limit:
	case item.Kind() == reflect.Struct:
		d.stop(list, fmt.Errorf("%s: %d %[1]s are past the limit of %[3]d", key, d.items[item], limit))
	default:
		d.stop(list, errTooManyValues)
	}
	return !d.stopped
}

func (d decoder) expect(n *yaml.Node, kind yaml.Kind, key string) bool {
	if n.Kind != kind {
		shape := map[yaml.Kind]string{
			yaml.MappingNode:  "a mapping of keys",
			yaml.SequenceNode: "a list",
			yaml.ScalarNode:   "a single value",
		}
		d.fail(n, fmt.Errorf("%.60s must be %s, and is %s", key, shape[kind], shape[n.Kind]))
	}
	return n.Kind == kind
}

func (d decoder) structure(n *yaml.Node, v reflect.Value) {
	fields := d.fields[v.Type()]
	if fields == nil {
		fields = fieldsOf(v.Type())
		d.fields[v.Type()] = fields
	}
	for key, value := range d.entries(n) {
		index, known := fields[key.Value]
		switch {
		case known && isEmpty(unalias(value)) && narrows(key.Value) && v.Type() != reflect.TypeFor[lb.CORS]():
			d.fail(key, fmt.Errorf("%s is empty, and would restrict nothing: fill it in, or delete the key", key.Value))
		case known && isEmpty(unalias(value)) && key.Value == "allow":
			v.FieldByIndex(index).Set(reflect.ValueOf([]string{})) // which closes what it is on
		case known:
			d.field(key.Value, unalias(value), v, index)
		case n == d.root && strings.HasPrefix(key.Value, "x-"): // a place for anchors
		default:
			hint := prose.Hint(key.Value, slices.Sorted(maps.Keys(fields)))
			d.fail(key, fmt.Errorf("unknown key %.60q: %s", key.Value, hint))
		}
	}
}

// field decodes one of a struct's, and refuses a zero that would be taken for its default.
func (d decoder) field(key string, value *yaml.Node, in reflect.Value, index []int) {
	field, failures := in.FieldByIndex(index), d.failures
	d.under = key
	d.value(value, key, field)
	isZero := field.CanInt() && field.IsZero() && !isNull(value) && d.failures == failures
	switch {
	case !isZero || in.Type() == reflect.TypeFor[lb.Share]():
	case key == "weight":
		d.fail(value, fmt.Errorf("weight: %w", ErrZeroWeight))
	case !MayBeZero(key):
		d.fail(value, fmt.Errorf("%s: %w", key, ErrZero))
	}
}

// fieldsOf maps the keys of a struct to the indexes of its fields.
func fieldsOf(t reflect.Type) map[string][]int {
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Index
		}
	}
	return fields
}

func parseScalar(text string, v reflect.Value) error {
	trimmed := strings.TrimSpace(text)
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := ParseDuration(trimmed)
		v.SetInt(int64(d))
		return err
	case v.Type() == reflect.TypeFor[lb.Size]():
		size, err := ParseSize(trimmed)
		v.SetInt(int64(size))
		return err
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(text)
	case v.Kind() == reflect.String: // a type of its own, so a keyword
		v.SetString(strings.ToLower(trimmed))
	case v.Kind() == reflect.Bool:
		on, err := ParseBool(trimmed)
		v.SetBool(on)
		return err
	default:
		n, err := strconv.ParseInt(strings.TrimSuffix(trimmed, ".0"), 10, 32)
		if err != nil {
			return fmt.Errorf("%.60q is not a whole number", text)
		}
		v.SetInt(n)
	}
	return nil
}

// ParseDuration is [time.ParseDuration], with errors that give the fix.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err == nil {
		return d, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return 0, fmt.Errorf("%.60s has no unit: write %.60[1]ss for seconds, or %.60[1]sms for milliseconds", text)
	}
	return 0, fmt.Errorf("%.60q is not a duration, such as 500ms, 30s or 5m", text)
}

// ParseSize takes a number of bytes, or one with a unit, each of which is 1,024 times the last.
func ParseSize(text string) (lb.Size, error) {
	size, err := units.RAMInBytes(text)
	if err != nil || size < 0 || size > 1<<50 || size == 0 && strings.ContainsAny(text, "123456789") {
		return 0, fmt.Errorf("%.60q is not a size, such as 512KB or 10MB", text)
	}
	return lb.Size(size), nil
}

// ParseBool takes true, yes and on, and their opposites, in any letter case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	default:
		return false, fmt.Errorf("%.60q is not true or false", text)
	}
}
