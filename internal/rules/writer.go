package rules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
)

// The variables that our frontends set: the route's value, and the service that they have picked.
const (
	routeVariable   = "txn.lbctl_route"
	serviceVariable = "txn.lbctl_service"
)

// A Section is a frontend or a backend, as far as its lines for routes and rules depend on that.
type Section struct {
	// Dir is the state folder.
	Dir   string
	TCP   bool
	Shape Shape
	// Last is whether no line of the user's comes after ours, so that a request which needs no more can skip the rest.
	Last bool
	// HTTPSPort is "" or, with its colon, the port to redirect to.
	HTTPSPort string
	// HasPages is whether the section has error pages of its own.
	HasPages bool
}

// fewLines is so few that skipping them would cost as much as it saves.
const fewLines = 16

// Rules returns the lines of a backend.
func (s Section) Rules() []string {
	w := &writer{Section: s, variable: routeVariable}
	w.verifierTimeout()
	if !slices.ContainsFunc(kinds, w.needs) {
		return w.lines
	}
	w.comment("A rule applies if the route names it. Its value is under the route's hash, and a missing one refuses the request.")
	w.findOwnRules()
	first := len(w.lines)
	w.rules()
	if s.Last && len(w.lines)-first > fewLines {
		skip := fmt.Sprintf("%s%s if { var(%s) -m end %s }", w.keyword(), w.either("allow", "accept"), routeVariable, plainEnd)
		w.lines = slices.Insert(w.lines, first, "# A route with no rules skips the rest.", skip)
	}
	return w.lines
}

// A writer collects the lines of a section.
type writer struct {
	Section
	// variable has the value whose rules the lines apply: the route's own, or the one that the guard has found.
	variable string
	lines    []string
	// written holds the names of the conditions and variables whose lines are there already.
	written set.Set[string]
	// tables has the definition of each stick table that the lines use, and scripted is whether any calls Lua.
	tables   map[string]string
	scripted bool
}

func (w *writer) needs(k kind) bool { return len(w.Shape.Under(k.flag)) > 0 && (k.tcp || !w.TCP) }

func (w *writer) rules() {
	for _, k := range kinds {
		if w.needs(k) {
			w.comment(k.about)
			k.lines(w)
		}
	}
}

func (w *writer) findOwnRules() {
	w.comment("A request that none of lbctl's routes has sent here gets the service's own rules.")
	isRouted := w.acl("routed", isSimple)
	w.request("%s unless { var(%s) -m found } %s || { 'be_name,map(%s),set-var(%s)' -m found }",
		w.refuse(503), serviceVariable, isRouted, w.path(ServiceMap), routeVariable)
}

func (w *writer) line(format string, args ...any) {
	w.lines = append(w.lines, fmt.Sprintf(format, args...))
}

func (w *writer) comment(text string) { w.lines = append(w.lines, "# "+text) }

func (w *writer) keyword() string { return w.either("http-request ", "tcp-request content ") }

// request writes a rule for each request or, in TCP mode, each connection.
func (w *writer) request(format string, args ...any) { w.line(w.keyword()+format, args...) }

// response writes a rule for each response, HAProxy's own too.
func (w *writer) response(format string, args ...any) { w.line(responseKeyword+format, args...) }

const responseKeyword = "http-after-response "

func isForResponses(line string) bool { return strings.HasPrefix(line, responseKeyword) }

// script writes lines that call our Lua, for an HAProxy that has it.
func (w *writer) script(lines ...string) {
	w.scripted = true
	w.lines = slices.Concat(w.lines, []string{".if feature(LUA)"}, lines, []string{".endif"})
}

// refuse returns the action that answers with a status or, in TCP mode, closes the connection.
func (w *writer) refuse(status int) string {
	return w.either(fmt.Sprint("deny deny_status ", status), "reject")
}

func (w *writer) either(http, tcp string) string {
	if w.TCP {
		return tcp
	}
	return http
}

func (w *writer) path(name string) string { return path.Join(w.Dir, name) }

// acl returns the name of a condition, and declares it the first time.
func (w *writer) acl(name, test string) string {
	name = "lbctl_" + name
	if w.written.Add(name) {
		w.line("acl %s %s", name, test)
	}
	return name
}

// has returns the condition that the route has a flag. One that ends in a colon stands for all that begin so.
func (w *writer) has(flag string) string {
	name, isPrefix := strings.CutSuffix(flag, ":")
	if !isPrefix {
		flag += "+"
	}
	if w.isGuard() {
		name = "guard_" + name
	}
	return w.acl(name, fmt.Sprintf("var(%s) -m sub +%s", w.variable, flag))
}

// value returns an expression for one of the route's values.
func (w *writer) value(name string) string {
	return fmt.Sprintf("str(%s=),concat(,%s),map_beg(%s)", name, w.variable, w.path(RuleMap))
}

// load copies an expression into txn.lbctl_VARIABLE if a condition holds, and refuses the request if an entry is missing.
func (w *writer) load(variable, expression, condition string) {
	w.request("%s if %s !{ '%s,set-var(txn.lbctl_%s)' -m found }", w.refuse(503), condition, expression, variable)
}

// mapped makes an IPv4 address, in hexadecimal, an IPv6 one.
const mapped = "00000000000000000000FFFF"

// findSource leaves the client's address in txn.lbctl_source, as the keys of [RangeMap] have it.
func (w *writer) findSource() {
	if w.written.Add("txn.lbctl_source") {
		w.request("set-var(txn.lbctl_source) src,hex")
		w.request("set-var(txn.lbctl_source) str(%s),concat(,txn.lbctl_source) if { var(txn.lbctl_source) -m len 8 }", mapped)
	}
}

// forget unsets the variables that the guard's lines have set, so that the backend's do not take them for their own.
func (w *writer) forget(variables ...string) {
	for _, name := range variables {
		if w.isGuard() {
			w.request("unset-var(txn.lbctl_%s)", name)
		}
	}
}
