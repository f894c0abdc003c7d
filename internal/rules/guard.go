package rules

import (
	"fmt"
	"slices"
	"strings"
)

// The guard keeps a disguised path from getting around a restriction. It works out what a server could take a request for,
// looks that reading up as the request itself was, and applies the restrictions of the route that it finds.
//
// It has entries of its own in a listener's map, for the hosts that need them. Their keys have the paths as they are read,
// and their values are faces: routes' values with nothing but restrictions.

// guardMark follows the host in the guard's keys. No request can have it in its host, which is in lower case.
const guardMark = ":GUARD"

// GuardHost returns what begins the guard's keys for a host.
func GuardHost(host string) string { return host + guardMark }

// SiteOf returns the host that a key among a listener's routes is for, and whether the key is the guard's.
func SiteOf(key string) (host string, isGuard bool) {
	host, _, _ = strings.Cut(key, "/")
	host, _, isGuard = strings.Cut(host, guardMark)
	return host, isGuard
}

// The values of the guard's entries, besides faces and choices.
const (
	// Open is for a route with no restrictions.
	Open       = guardMark + plainEnd
	alwaysRead = guardMark + "/always"
)

// GuardMarks returns a host's entries that are for no route. The first says that the guard has the host's routes.
// A restricted host refuses a path that cannot be read. If its routes' own paths are odd, even a plain path must be read.
func GuardMarks(host string, isRestricted, hasOddPaths bool) map[string]string {
	entries := map[string]string{GuardHost(host): NoRoute}
	if isRestricted {
		entries[GuardHost(host)+unreadable] = undecided
	}
	if isRestricted && hasOddPaths {
		entries[GuardHost(host)+"!"] = alwaysRead
	}
	return entries
}

// What a frontend needs for the guard, or the beginnings of those names.
const (
	guardNeed    = "guard"
	guardAlways  = "guard:always"
	guardRules   = "guard:rule:"
	guardRereads = "guard:reread:"
)

const (
	// flagReread begins the flag of a route whose new path is read too. The flag for that path follows.
	flagReread = "reread"
	// flagAround marks a face whose restrictions are only those of the routes around its own.
	flagAround = "around"
)

// Guard is what the guard has found for one request.
type Guard struct {
	// Route describes the route that a server could take the request for, and Set has its restrictions. It is empty for none.
	Route string
	Set   Set
	// Unreadable is whether the request is refused, since that cannot be worked out.
	Unreadable bool
}

// CompileFace returns the guard's value for a route of a service, given a set with only restrictions.
func (s Set) CompileFace(service string, isAround bool) (value string, parts []Part) {
	d := draft{isFace: true}
	d.compile(s)
	if len(d.flags) == 0 {
		return Open, nil
	}
	if isAround {
		d.flag(flagAround)
	}
	return d.finish(service)
}

// guard adds what the guard must know of a request's own route.
func (d *draft) guard(s Set) {
	if s.Face != "" && s.Face != Open {
		d.put("face", s.Face)
	}
	if s.Owner != "" && s.Rewrites() {
		d.flag(flagReread, s.pathFlag())
		d.put("owner", s.Owner)
	}
}

const guardVariable = "txn.lbctl_guard"

func (w *writer) isGuard() bool { return w.variable == guardVariable }

// isOdd returns the condition that a request could be taken for another, or "" if every request could.
func (f Frontend) isOdd(w *writer) string {
	if f.Shape.Has(guardAlways) {
		return ""
	}
	isNew := !w.written.Has("lbctl_odd")
	name := w.acl("odd", "path -m reg '"+suspect+"'")
	if isNew && len(f.Shape.below(guardNeed+":choice:")) > 0 {
		w.line("acl %s method -i HEAD", name)
	}
	return name
}

// unguarded returns conditions of which any spares the guard a request that its own host has a route for.
func (f Frontend) unguarded(w *writer) []string {
	if !f.Shape.Has(guardNeed) {
		return []string{""}
	}
	marked := fmt.Sprintf("'%s,concat(%s),map_beg(%s)' -m str %s", f.Name+tidyName, guardMark, f.routeMap(), NoRoute)
	conditions := []string{"!" + w.acl("guarded_host", marked)}
	switch isOdd := f.isOdd(w); {
	case isOdd == "":
		return conditions
	case len(f.Shape.below(guardRereads)) > 0:
		return append(conditions, "!"+isOdd+" !"+w.has(flagReread+":"))
	default:
		return append(conditions, "!"+isOdd)
	}
}

// guard writes the guard's lines. They come last, since they end the frontend's rules for most requests.
func (f Frontend) guard(w *writer) {
	if !f.Shape.Has(guardNeed) {
		return
	}
	w.comment("A server may take this request for another: //admin, /ADMIN or /x/../admin for /admin, and HEAD for GET.")
	isRouted := table{found: routeVariable}.isFound(w)
	f.read(w, "path", strings.TrimSpace(isRouted+" "+f.isOdd(w)), "txn.lbctl_reading", guardVariable)
	if flags := f.Shape.below(guardRereads); len(flags) > 0 {
		f.reread(w, flags)
	}

	w.comment("The request must pass the restrictions of that route too.")
	isGuarded := w.acl("guarded", "var("+guardVariable+") -m found")
	rules := &writer{Section: f.Section, variable: guardVariable}
	rules.Shape = f.Shape.below(guardRules)
	if !slices.Equal(rules.Shape, Shape{"allow"}) {
		w.comment("A preflight has no credentials, and the backend answers it. So it need pass only an allow-list.")
		const allowAlone = `regsub("[+](?!allow[+])[^+]+",,g)`
		w.request("set-var(%s) 'var(%[1]s),%s' if %s %s %s", guardVariable, allowAlone, isGuarded, w.has("cors"), isPreflight)
	}
	if f.Last {
		w.request("allow unless %s", isGuarded)
	}
	rules.rules()
	if f.Last && slices.ContainsFunc(rules.lines, isForResponses) {
		w.response("allow unless %s", isGuarded)
	}
	w.lines = append(w.lines, rules.lines...)
}

// read looks the reading of a path up, if a condition holds. It leaves a face in a variable, unless that is
// the face of the request's own route. The reading is kept in another variable.
func (f Frontend) read(w *writer, path, condition, reading, face string) {
	isRead := w.findReading(path, condition, reading)
	t := table{
		Frontend: f,
		needs:    f.Shape.below(guardNeed + ":"),
		mark:     guardMark,
		path:     reading,
		method:   "method,regsub(^HEAD$,GET,i)",
		found:    face,
	}
	if len(t.needs.below("choice:")) > 0 {
		t.secondPath = reading + "_2"
		w.findSecondReading(path, isRead, t.secondPath)
	}
	w.comment("The reading is looked up among the keys HOST:GUARD/PATH. The request's own route does not count.")
	for i, tier := range t.tiers() {
		if i == 0 {
			t.lookUp(w, tier, isRead)
		} else {
			t.lookUp(w, tier, isRead+" !"+t.isFound(w))
		}
		t.choose(w, tier)
	}
	w.request("deny if { var(%s) -m end ? }", face)
	isOwn := fmt.Sprintf("{ '%s,strcmp(%s)' eq 0 }", w.value("face"), face)
	w.request("unset-var(%s) unless { var(%[1]s) -m end + } !%s", face, isOwn)
}

// reread also reads the path that a rewrite makes, which only the route's own service gets.
// So another service's route counts only if the path has dots, which are never meant: the two may have the same endpoints.
func (f Frontend) reread(w *writer, flags []string) {
	const face = "txn.lbctl_other"
	w.comment("So may the path that a rewrite makes, for another route of the same service. Two such routes are too many.")
	rereads := w.has(flagReread + ":")
	w.findNewPath(flags, rereads)
	w.load("owner", w.value("owner"), rereads)
	f.read(w, "var(txn.lbctl_new),field(1,?)", rereads, "txn.lbctl_rereading", face)
	isOwners := "{ var(" + face + "),field(1,/),strcmp(txn.lbctl_owner) eq 0 }"
	w.request("unset-var(%s) unless %s || { var(txn.lbctl_new) -m reg '%s' }", face, isOwners, dots)
	w.request("unset-var(%s) if { var(%[1]s) -m sub +%s+ } !{ var(txn.lbctl_new) -m reg '%s' }", face, flagAround, oddPath)
	w.request("deny if { var(%s) -m found } { var(%s) -m found } !{ var(%[1]s),strcmp(%[2]s) eq 0 }", face, guardVariable)
	w.request("set-var(%s) var(%s)", guardVariable, face)
}

// IsAround reports whether a face has only the restrictions of the routes around its own.
// A rewrite to a plain path need not pass those.
func IsAround(face string) bool { return strings.HasSuffix(face, "+"+flagAround+"+") }
