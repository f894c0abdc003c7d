package rules

import (
	"fmt"
	"path"
)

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
	// Needs are what gets lines of its own.
	Needs Needs
	// Script is whether the config loads [Script], if HAProxy has Lua.
	Script bool
}

// unruled holds for a request that came by one of our routes, and that route has no rules.
const unruled = "{ var(txn.lbctl_service) -m found } { var(txn.lbctl_route),field(2,/) -m str " + Plain + " }"

// Lines returns the lines in the order in which rules apply, so a request is refused before anything is done to it.
func (b Block) Lines() []string {
	w := &writer{Block: b}
	w.verifierTimeout()
	w.findRules()
	if b.TCP {
		w.addressLists()
		w.maintenance()
		return w.lines
	}
	w.findNewPath()
	w.guard()
	w.findHeaders()
	w.findOrigin()

	w.addressLists()
	w.redirectHTTPS()
	w.maintenance()
	w.rateLimits()
	w.maxBody()
	w.cors()
	w.basicAuth()
	w.forwardAuth()

	w.setPath()
	w.redirect()
	w.setHeaders()
	w.renewCookies()
	w.answer()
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

// response writes a rule for each response, HAProxy's own too.
func (w *writer) response(format string, args ...any) {
	w.line("http-after-response "+format, args...)
}

// script writes lines that call our Lua, for an HAProxy that has loaded it.
func (w *writer) script(lines ...string) {
	if w.Script {
		w.lines = append(w.lines, ".if feature(LUA)")
		w.lines = append(w.lines, lines...)
		w.lines = append(w.lines, ".endif")
	}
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
	const found = "{ var(txn.lbctl_rules) -m found }"
	if w.Last {
		w.request("%s if %s", w.either("allow", "accept"), unruled)
	} else {
		w.request("set-var(txn.lbctl_rules) str(%s) if %s", None, unruled)
	}
	if w.Last && !w.TCP {
		w.response("allow unless %s", found)
	}
	w.request("set-var(txn.lbctl_key) be_name")
	w.request("set-var(txn.lbctl_key) var(txn.lbctl_service)")
	w.request("set-var(txn.lbctl_rules) 'var(txn.lbctl_route),field(2,/),concat(/,txn.lbctl_key),map(%s)'", w.path(RuleMap))
	for _, test := range []string{"var(txn.lbctl_service) -m found", "var(txn.lbctl_route),field(2,/) -m len gt 1"} {
		w.request("set-var(txn.lbctl_rules) 'var(txn.lbctl_key),map(%s)' if !%s !{ %s }", w.path(RuleMap), found, test)
	}
	w.request("%s unless %s", w.either("deny deny_status 503", "reject"), found)
}

// lookUp copies the entry that a field names into a variable, and refuses the request if that entry is missing.
func (w *writer) lookUp(variable string, n int, mapName string) {
	w.request("set-var(txn.%s) '%s,map(%s)' if %s", variable, field(n), w.path(mapName), has(n))
	w.request("deny deny_status 503 if %s !{ var(txn.%s) -m found }", has(n), variable)
}
