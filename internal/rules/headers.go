package rules

import (
	"fmt"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Headers has values by lower-case name. An empty value deletes the header.
// A name that begins with addMark is that of a header to add, beside any that is there.
type Headers map[string]string

// addMark sorts after every letter, so a header is set before it is added to.
const addMark = "~"

// NewHeaders returns the rules that set some headers, and add others.
func NewHeaders(set, add map[string]string) Headers {
	if len(set)+len(add) == 0 {
		return nil
	}
	h := Headers{}
	for mark, headers := range map[string]map[string]string{"": set, addMark: add} {
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			h[mark+strings.ToLower(name)] = headers[name]
		}
	}
	return h
}

// With returns the headers with some more, which win. It changes neither.
func (h Headers) With(more Headers) Headers {
	if len(more) == 0 {
		return h
	}
	both := Headers{}
	maps.Copy(both, h)
	maps.Copy(both, more)
	return both
}

// String has "&name=value;" for each header to set or add, and "&name;" for each to delete.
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

func (d *draft) headers(field int, h Headers) {
	if len(h) > 0 {
		d.refer(field, stored(HeaderMap, h.String()))
	}
}

// headerNames yields the names in the value of an entry of [HeaderMap].
func headerNames(value string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for header := range strings.SplitSeq(value, "&") {
			if end := strings.IndexAny(header, "=;"); end > 0 && !yield(header[:end]) {
				return
			}
		}
	}
}

// findHeaders copies the lists into variables, since an entry may be gone by the time of the response.
func (w *writer) findHeaders() {
	w.lookUp("lbctl_request", fieldRequestHeaders, HeaderMap)
	w.lookUp("lbctl_response", fieldResponseHeaders, HeaderMap)
}

// setHeaders also covers HAProxy's own answers. A request with a header that nothing could set is refused.
func (w *writer) setHeaders() {
	w.knownHeaders("http-request", "request")
	w.knownHeaders("http-after-response", "response")

	if w.Script {
		w.script("http-request set-var(txn.lbctl_request) lua.lbctl_request_headers if " + isLeft("lbctl_request"))
		w.setByScript("lbctl_response", "lbctl_response_headers")
		w.line(".if !feature(LUA)")
	}
	w.request("deny deny_status 503 if { '%s' -m len gt 0 }", w.unknownHeaders("response"))
	if w.Script {
		w.line(".endif")
	}
	w.request("deny deny_status 503 if %s", isLeft("lbctl_request"))
}

func isLeft(variable string) string { return "{ var(txn." + variable + ") -m len gt 0 }" }

// setByScript has a fetch give a response the headers in a variable, which it empties once they all fit.
// No rule can refuse a response this late. But HAProxy answers 500 if a line fails, as the second then must.
func (w *writer) setByScript(variable, fetch string) {
	w.script(
		fmt.Sprintf("http-after-response set-var(txn.%s) lua.%s if %s", variable, fetch, isLeft(variable)),
		fmt.Sprintf("http-after-response add-header x-lbctl-no-room %%[var(txn.%s)] if %s", variable, isLeft(variable)),
	)
}

// knownHeaders sets the headers that have lines, and leaves the others in the variable.
func (w *writer) knownHeaders(keyword, side string) {
	list := "var(txn.lbctl_" + side + ")"
	for _, key := range w.Needs.Headers {
		value := fmt.Sprintf(`%s,regsub("^.*&%s=",),field(1,;),url_dec(1)`, list, namePattern(key))
		if name, adds := strings.CutPrefix(key, addMark); adds {
			w.line("%s add-header %s '%%[%s]' if { %s -m sub &%s= }", keyword, name, value, list, key)
			continue
		}
		w.line("%s set-header %s '%%[%s]' if { %s -m sub &%[2]s= }", keyword, key, value, list)
		w.line("%s del-header %s if { %s -m sub &%[2]s; }", keyword, key, list)
	}
	if len(w.Needs.Headers) > 0 {
		w.line("%s set-var(txn.lbctl_%s) '%s'", keyword, side, w.unknownHeaders(side))
	}
}

// unknownHeaders is an expression for the part of a list that has no lines.
func (w *writer) unknownHeaders(side string) string {
	expression := "var(txn.lbctl_" + side + ")"
	for some := range slices.Chunk(w.Needs.Headers, 10) { // a pattern has a limited size
		expression += fmt.Sprintf(`,regsub("&(%s)(=[^;]*)?;",,g)`, namePattern(strings.Join(some, "|")))
	}
	return expression
}

// namePattern escapes the only special character that a header's name may have.
func namePattern(name string) string { return strings.ReplaceAll(name, ".", "[.]") }
