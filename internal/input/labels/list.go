package labels

import (
	"cmp"
	"slices"
	"strings"
)

// A List holds the labels that are ours, in an order of its own. A key can come more than once:
// tags can repeat it, and the keys of a map can differ only in case.
type List []label

type label struct {
	// written is the key as the user gave it, and key is that in lower case, without the prefix.
	written, key, value string
}

// FromMap returns the List for a container's labels, or an object's annotations.
func FromMap(labels map[string]string) List {
	var list List
	for key, value := range labels {
		list = list.add(key, value)
	}
	return list.sorted()
}

// FromTags returns the List for tags of the form key=value.
func FromTags(tags []string) List {
	var list List
	for _, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		list = list.add(strings.TrimSpace(key), value)
	}
	return list.sorted()
}

func (l List) add(written, value string) List {
	key := strings.ToLower(written)
	if !ours(key) {
		return l
	}
	key = strings.TrimPrefix(key, Prefix)
	if kind, name, _ := strings.Cut(key, "."); (kind == "query" || kind == "cookies") && name != "" { // their case counts
		key = kind + "." + strings.SplitN(written, ".", 3)[2]
	}
	return append(l, label{written: written, key: key, value: strings.TrimSpace(value)})
}

// values returns the values of a key, as they were written.
func (l List) values(key string) (values []string) {
	for _, label := range l {
		if label.key == key {
			values = append(values, label.value)
		}
	}
	return values
}

// sorted puts the repeats of a key side by side, and drops those that say nothing new.
func (l List) sorted() List {
	slices.SortFunc(l, func(a, b label) int {
		return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value), cmp.Compare(a.written, b.written))
	})
	return slices.CompactFunc(l, func(a, b label) bool { return a.key == b.key && a.value == b.value })
}

// byKey returns the labels of each key.
func (l List) byKey() (groups []List) {
	start := 0
	for i := range l {
		if i+1 == len(l) || l[i+1].key != l[i].key {
			groups = append(groups, l[start:i+1])
			start = i + 1
		}
	}
	return groups
}
