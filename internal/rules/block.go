package rules

import (
	_ "embed" // for the script
	"fmt"
	"path"
	"slices"
	"strings"
)

// Lua is the part of the script that a [Block] calls.
//
//go:embed headers.lua
var Lua string

// Disguised matches a path that a server may read as another: one with a dot
// segment, an empty one, a parameter, a backslash, or an escape that is not needed.
const Disguised = `/\.\.?(/|$)|//|[;\\]|%(2[d-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5[cf]|7e)`

// A Block is the lines of a backend that apply the rules in the maps. They
// read txn.lbctl_route and txn.lbctl_service, which our frontends set.
type Block struct {
	// Dir is the state folder.
	Dir string
	TCP bool
	// Last says that the backend has no rules after these, so a route with none can skip them all.
	Last bool
	// HTTPSPort is "" or, with its colon, the port to redirect to.
	HTTPSPort string
	// Headers are the names that get lines of their own. Others need Lua, if that is allowed and HAProxy has it.
	Headers []string
	Lua     bool
}

// unruled holds for a request that came by one of our routes, and that route has no rules.
const unruled = "{ var(txn.lbctl_service) -m found } { var(txn.lbctl_route),field(2,/) -m str " + Plain + " }"

// Lines returns them in the order in which the rules apply, so a request is refused before anything is done to it.
func (b Block) Lines() []string {
	w := &writer{Block: b}
	w.findRules()
	if b.TCP {
		w.allowList()
		return w.lines
	}
	w.findHeaders("request", fieldRequestHeaders)
	w.findHeaders("response", fieldResponseHeaders)
	w.allowList()
	w.guard()
	w.redirect()
	w.stripPrefix()
	w.setHeaders()
	return w.lines
}

type writer struct {
	Block
	lines []string
}

func (w *writer) line(format string, args ...any) {
	w.lines = append(w.lines, fmt.Sprintf(format, args...))
}

// request writes a rule for each request or, in TCP mode, each connection.
func (w *writer) request(format string, args ...any) {
	w.line(w.either("http-request ", "tcp-request content ")+format, args...)
}

func (w *writer) either(http, tcp string) string {
	if w.TCP {
		return tcp
	}
	return http
}

func (w *writer) path(name string) string { return path.Join(w.Dir, name) }

func field(n int) string { return fmt.Sprintf("var(txn.lbctl_rules),field(%d,|)", n) }
func has(n int) string   { return "{ " + field(n) + " -m len gt 0 }" }

// findRules goes by the route. A request that someone's own config, or a route with no tag, sends here gets the service's rules.
func (w *writer) findRules() {
	if w.Last {
		w.request("%s if %s", w.either("allow", "accept"), unruled)
	} else {
		w.request("set-var(txn.lbctl_rules) str(%s) if %s", None, unruled)
	}
	const found = "{ var(txn.lbctl_rules) -m found }"
	w.request("set-var(txn.lbctl_key) be_name")
	w.request("set-var(txn.lbctl_key) var(txn.lbctl_service)")
	w.request("set-var(txn.lbctl_rules) 'var(txn.lbctl_route),field(2,/),concat(/,txn.lbctl_key),map(%s)'", w.path(RuleMap))
	for _, test := range []string{"var(txn.lbctl_service) -m found", "var(txn.lbctl_route),field(2,/) -m len gt 1"} {
		w.request("set-var(txn.lbctl_rules) 'var(txn.lbctl_key),map(%s)' if !%s !{ %s }", w.path(RuleMap), found, test)
	}
	w.request("%s unless %s", w.either("deny deny_status 503", "reject"), found)
}

// findHeaders copies a list into a variable, since its entry may be gone by the time of the response.
func (w *writer) findHeaders(side string, n int) {
	w.request("set-var(txn.lbctl_%s) '%s,map(%s)' if %s", side, field(n), w.path(HeaderMap), has(n))
	w.request("deny deny_status 503 if %s !{ var(txn.lbctl_%s) -m found }", has(n), side)
}

// unlisted holds for a client that is not in the ranges that a field names.
func (w *writer) unlisted(n int) string {
	return fmt.Sprintf("!{ '%s,concat(/,txn.lbctl_source),map_beg(%s)' -m found }", field(n), w.path(RangeMap))
}

func (w *writer) allowList() {
	const mapped = "00000000000000000000FFFF" // makes an IPv4 address an IPv6 one
	w.request("set-var(txn.lbctl_source) src,hex")
	w.request("set-var(txn.lbctl_source) str(%s),concat(,txn.lbctl_source) if { var(txn.lbctl_source) -m len 8 }", mapped)
	w.request("%s if %s %s", w.either("deny", "reject"), has(fieldAllow), w.unlisted(fieldAllow))
}

// guard keeps /public/../admin from reaching /admin by the route for /public.
func (w *writer) guard() {
	w.request("deny if %s { path -i -m reg '%s' } %s", has(fieldGuard), Disguised, w.unlisted(fieldGuard))
}

func (w *writer) redirect() {
	when := has(fieldRedirect) + " !{ ssl_fc } !{ req.hdr(x-forwarded-proto) -i https }"
	for _, step := range HostSteps(w.HTTPSPort) {
		w.request("set-var(txn.lbctl_https) '%s' if %s", step.Expression, strings.TrimSpace(when+" "+step.Test))
	}
	w.request("redirect location %s code 308 if %s", Location, when)
}

// stripPrefix puts the prefix before the path, so that one pattern can find it there.
func (w *writer) stripPrefix() {
	w.request("set-var-fmt(txn.lbctl_key) '%%[%s,url_dec(1)] %%[path]' if %s", field(fieldPrefix), has(fieldPrefix))
	w.request(`set-path '/%%[var(txn.lbctl_key),regsub("^([^ ]*) (\\1/?|/)",)]' if %s`, has(fieldPrefix))
}

// setHeaders also covers HAProxy's own answers. A request with a header that nothing could set is refused.
func (w *writer) setHeaders() {
	w.knownHeaders("http-request", "request")
	if w.Last {
		w.line("http-after-response allow unless { var(txn.lbctl_response) -m found }")
	}
	w.knownHeaders("http-after-response", "response")

	const left = "{ var(txn.lbctl_%s) -m len gt 0 }"
	if w.Lua {
		w.line(".if feature(LUA)")
		w.request("set-var(txn.lbctl_request) lua.lbctl_request_headers if "+left, "request")
		w.line("http-after-response set-var(txn.lbctl_response) lua.lbctl_response_headers if "+left, "response")
		w.line(".else")
	}
	w.request("deny deny_status 503 if { '%s' -m len gt 0 }", w.unknownHeaders("response"))
	if w.Lua {
		w.line(".endif")
	}
	w.request("deny deny_status 503 if "+left, "request")
}

// knownHeaders sets those that have lines, and leaves the others in the variable.
func (w *writer) knownHeaders(keyword, side string) {
	list := "var(txn.lbctl_" + side + ")"
	for _, name := range w.Headers {
		value := fmt.Sprintf(`%s,regsub("^.*&%s=",),field(1,;),url_dec(1)`, list, pattern(name))
		w.line("%s set-header %s '%%[%s]' if { %s -m sub &%[2]s= }", keyword, name, value, list)
		w.line("%s del-header %s if { %s -m sub &%[2]s; }", keyword, name, list)
	}
	if len(w.Headers) > 0 {
		w.line("%s set-var(txn.lbctl_%s) '%s'", keyword, side, w.unknownHeaders(side))
	}
}

// unknownHeaders is an expression for the part of a list that has no lines.
func (w *writer) unknownHeaders(side string) string {
	expression := "var(txn.lbctl_" + side + ")"
	for some := range slices.Chunk(w.Headers, 10) { // a pattern has a limited size
		expression += fmt.Sprintf(`,regsub("&(%s)(=[^;]*)?;",,g)`, pattern(strings.Join(some, "|")))
	}
	return expression
}

// pattern escapes the only special character that a header's name may have.
func pattern(name string) string { return strings.ReplaceAll(name, ".", "[.]") }
