package rules

import (
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"
)

// A header is set before it is added to. The names are in the lines, and the values in the maps.
var (
	requestHeaders       = headerRule{flag: "request", of: Set.requestHeaders}.kind()
	addedRequestHeaders  = headerRule{flag: "request-add", of: Set.addedRequestHeaders}.kind()
	responseHeaders      = headerRule{flag: "response", of: Set.responseHeaders}.kind()
	addedResponseHeaders = headerRule{flag: "response-add", of: Set.addedResponseHeaders}.kind()
)

// headerKeys has the config file's key for each of those flags.
var headerKeys = map[string]string{
	"request":      "request_headers",
	"request-add":  "add_request_headers",
	"response":     "response_headers",
	"response-add": "add_response_headers",
}

// A headerRule gives each header the flag "FLAG:NAME", or "FLAG:NAME:delete" if it has no value.
type headerRule struct {
	flag string
	// of returns the headers of a set, by their lower-case names.
	of func(Set) map[string]string
}

func (h headerRule) kind() kind {
	return kind{flag: h.flag, about: headerKeys[h.flag], compile: h.compile, lines: h.lines, apply: h.apply}
}

func (h headerRule) adds() bool       { return strings.HasSuffix(h.flag, "-add") }
func (h headerRule) isResponse() bool { return strings.HasPrefix(h.flag, "response") }

// headers joins the headers of all layers, of which the later win.
func (s Set) headers(of func(*Layer) map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range s.Layers {
		headers := of(layer)
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			all[strings.ToLower(name)] = headers[name]
		}
	}
	return all
}

// requestHeaders has the headers that follow from a rewrite, too.
func (s Set) requestHeaders() map[string]string {
	all := s.headers(func(l *Layer) map[string]string {
		if l.Rewrite.Host == "" {
			return l.RequestHeaders
		}
		headers := map[string]string{"host": l.Rewrite.Host} // it sorts after any other spelling, and so wins
		maps.Copy(headers, l.RequestHeaders)
		return headers
	})
	if _, given := all["x-forwarded-prefix"]; !given && s.strippedPrefix() != "" {
		all["x-forwarded-prefix"] = s.strippedPrefix()
	}
	return all
}

func (s Set) addedRequestHeaders() map[string]string {
	return s.headers(func(l *Layer) map[string]string { return l.AddRequestHeaders })
}

func (s Set) responseHeaders() map[string]string {
	return s.headers(func(l *Layer) map[string]string { return l.ResponseHeaders })
}

func (s Set) addedResponseHeaders() map[string]string {
	return s.headers(func(l *Layer) map[string]string { return l.AddResponseHeaders })
}

func (h headerRule) compile(d *draft, s Set) {
	headers := h.of(s)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if headers[name] == "" {
			d.flag(h.flag, name, "delete")
			continue
		}
		d.flag(h.flag, name)
		d.put(h.flag+":"+name, escape(headers[name]))
	}
}

// lines keeps a response's values in variables, since an entry may be gone by the time of the response.
func (h headerRule) lines(w *writer) {
	write, verb := w.request, "set"
	if h.isResponse() {
		write = w.response
	}
	if h.adds() {
		verb = "add"
	}
	for i, flag := range w.Shape.Under(h.flag) {
		has := w.has(flag)
		name, deletes := strings.CutSuffix(strings.TrimPrefix(flag, h.flag+":"), ":delete")
		if deletes {
			write("del-header %s if %s", name, has)
			continue
		}
		variable, isSet := "value", has
		if h.isResponse() {
			variable = fmt.Sprint(verb, "_", i+1)
			isSet = fmt.Sprintf("{ var(txn.lbctl_%s) -m found }", variable)
		}
		w.load(variable, w.value(flag), has)
		write("%s-header %s %%[var(txn.lbctl_%s),url_dec] if %s", verb, name, variable, isSet)
	}
}

func (h headerRule) apply(p *Passage) {
	headers := h.of(p.set)
	if h.isResponse() {
		p.last = append(p.last, func() { h.change(p.Response, headers) })
		return
	}
	h.change(p.Header, headers)
}

func (h headerRule) change(message textproto.MIMEHeader, headers map[string]string) {
	for name, value := range headers {
		if !h.adds() {
			message.Del(name)
		}
		if value != "" {
			message.Add(name, value)
		}
	}
}
