package rules

import (
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Headers has values by lower-case name. An empty value deletes the header.
type Headers map[string]string

// With returns the headers with some more, which win. It changes neither.
func (h Headers) With(more map[string]string) Headers {
	if len(more) == 0 {
		return h
	}
	both := Headers{}
	maps.Copy(both, h)
	for _, name := range slices.Sorted(maps.Keys(more)) {
		both[strings.ToLower(name)] = more[name]
	}
	return both
}

// String has "&name=value;" for each header to set, and "&name;" for each to delete.
func (h Headers) String() string {
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(h)) {
		list.WriteString("&" + name)
		if h[name] != "" {
			list.WriteString("=" + url.QueryEscape(h[name]))
		}
		list.WriteString(";")
	}
	return list.String()
}

func (h Headers) part() Part {
	list := h.String()
	id := digest(list)
	return single(id, Entry{Map: HeaderMap, Key: id}, list)
}

// HeaderNames yields those in the value of an entry of [HeaderMap].
func HeaderNames(value string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for header := range strings.SplitSeq(value, "&") {
			if end := strings.IndexAny(header, "=;"); end > 0 && !yield(header[:end]) {
				return
			}
		}
	}
}
