package describe

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
)

// Changes returns a sentence for each key that differs between two structs of package spec, but for some keys.
// Each begins with a subject, if there is one.
func Changes[T any](subject string, before, after T, except ...string) []string {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	if subject != "" {
		subject += ": "
	}
	return changes(subject, reflect.ValueOf(before), reflect.ValueOf(after), except)
}

func changes(prefix string, before, after reflect.Value, except []string) (sentences []string) {
	was, is := maps.Collect(members(before)), maps.Collect(members(after))
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		show := func(v reflect.Value) string {
			if before.Kind() == reflect.Map && rules.IsSecret(key) {
				return hidden
			}
			return text(key, v)
		}
		switch a, b := reflect.Indirect(was[key]), reflect.Indirect(is[key]); {
		case slices.Contains(except, key):
		case !a.IsValid():
			sentences = append(sentences, fmt.Sprintf("%s%s is added: %s", prefix, key, show(b)))
		case !b.IsValid():
			sentences = append(sentences, fmt.Sprintf("%s%s is removed; it was %s", prefix, key, show(a)))
		case reflect.DeepEqual(a.Interface(), b.Interface()):
		case strings.HasPrefix(show(a), "{") && a.Kind() != reflect.String:
			sentences = append(sentences, changes(prefix+key+".", a, b, nil)...)
		case a.Kind() == reflect.Slice && a.Type().Elem().Kind() == reflect.String:
			sentences = append(sentences, prefix+key+listChange(key, a, b))
		default:
			sentences = append(sentences, fmt.Sprintf("%s%s changes from %s to %s", prefix, key, show(a), show(b)))
		}
	}
	return sentences
}

// listChange ends the sentence for two lists of texts. It names the items that come and go, which a long list would hide.
func listChange(key string, before, after reflect.Value) string {
	without := func(list, others reflect.Value) []string {
		var has set.Set[string]
		for _, item := range others.Seq2() {
			has.Add(item.String())
		}
		var items []string
		for _, item := range list.Seq2() {
			if !has.Has(item.String()) {
				items = append(items, item.String())
			}
		}
		return items
	}
	gained := text(key, reflect.ValueOf(without(after, before)))
	lost := text(key, reflect.ValueOf(without(before, after)))
	const none = "[]"
	if gained == lost && gained != none { // they differ only in what is hidden
		return " changes for " + gained
	}
	var parts []string
	if gained != none {
		parts = append(parts, " gains "+gained)
	}
	if lost != none {
		parts = append(parts, " loses "+lost)
	}
	return cmp.Or(strings.Join(parts, " and"), " changes its order")
}

// Lists returns the sentences for two lists of structs, whose items are known by their names, but for some keys.
// Items that have one name are compared in their order.
func Lists[T any](before, after []T, name func(T) string, except ...string) (sentences []string) {
	left := map[string][]T{}
	for _, item := range before {
		left[name(item)] = append(left[name(item)], item)
	}
	for _, item := range after {
		if olds := left[name(item)]; len(olds) > 0 {
			sentences = append(sentences, Changes(name(item), olds[0], item, except...)...)
			left[name(item)] = olds[1:]
		} else {
			sentences = append(sentences, name(item)+" is added"+with(item, except))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(left)) {
		for _, item := range left[key] {
			sentences = append(sentences, key+" is removed"+with(item, except))
		}
	}
	return sentences
}

// with ends the sentence for an item that comes or goes.
func with[T any](item T, except []string) string {
	var words []string
	for _, f := range Fields(item) {
		if !slices.Contains(except, f.Key) {
			words = append(words, f.Key+": "+f.Value)
		}
	}
	if len(words) == 0 {
		return ""
	}
	return ", with " + strings.Join(words, ", ")
}
