package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// Access is the rules that can refuse a request. A request must pass them all.
type Access struct {
	// Allow has the clients that may connect, or is nil for all. Deny has those that may not, or is nil for none.
	Allow, Deny *Ranges
	Logins      []Login
	Verifiers   []Verifier
	Limits      []Limit
	// MaxBody is in bytes. Zero is no limit.
	MaxBody int64
}

// And returns the restrictions of both.
func (a Access) And(b Access) Access {
	a.Allow = a.Allow.Intersect(b.Allow)
	a.Deny = a.Deny.Union(b.Deny)
	a.Logins = union(a.Logins, b.Logins, compareLogins)
	a.Verifiers = union(a.Verifiers, b.Verifiers, compareVerifiers)
	a.Limits = union(a.Limits, b.Limits, compareLimits)
	a.MaxBody = min(cmp.Or(a.MaxBody, b.MaxBody), cmp.Or(b.MaxBody, a.MaxBody))
	return a
}

// Restricts reports whether it has any rule.
func (a Access) Restricts() bool {
	return a.Allow != nil || a.Deny != nil || len(a.Logins)+len(a.Verifiers)+len(a.Limits) > 0 || a.MaxBody > 0
}

// Covers reports whether another's rules would add nothing to it.
func (a Access) Covers(b Access) bool {
	if !b.Restricts() {
		return true
	}
	var own, both draft
	own.access(a)
	both.access(a.And(b))
	return own.fields == both.fields
}

func (d *draft) access(a Access) {
	if a.Allow != nil {
		d.refer(fieldAllow, a.Allow.part())
	}
	if a.Deny != nil {
		d.refer(fieldDeny, a.Deny.part())
	}
	if a.MaxBody > 0 {
		d.fields[fieldMaxBody] = strconv.FormatInt(a.MaxBody, 10)
	}
	d.logins(a.Logins)
	d.verifiers(a.Verifiers)
	d.limits(a.Counted())
}

// guard names a second entry, which takes the place of this one for a disguised path.
func (d *draft) guard(s Set) {
	if s.Covers(s.Guard) {
		return
	}
	s.Access = s.And(s.Guard)
	s.Guard = Access{}
	guarded := s.Compile()
	key := "!" + Digest(guarded.Value) // no service has such a name, and it is sent before any that has one
	d.fields[fieldGuard] = key
	d.parts = append(d.parts, guarded.Parts(key)...)
}

// Disguised matches a path that a server may read as another: one with a dot
// segment, an empty one, a parameter, a backslash, a byte that should be escaped, or an escape that is not needed.
const Disguised = `/\.\.?(/|$)|//|[;\\]|[^!-~]|%(2[d-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5[cf]|7e)`

var disguised = regexp.MustCompile("(?i)" + Disguised)

// IsDisguised reports whether a path matches [Disguised].
func IsDisguised(path string) bool { return disguised.MatchString(path) }

// guard keeps /public/../admin from reaching /admin by the route for /public, also if a rewrite makes that path.
// If the second entry is missing, the request meets an allow-list that has nobody.
func (w *writer) guard() {
	pathIsDisguised := fmt.Sprintf("%s { path -i -m reg '%s' }", has(fieldGuard), Disguised)
	rewriteIsDisguised := fmt.Sprintf("%s { var(txn.lbctl_new) -i -m reg '%s' }", has(fieldGuard), Disguised)
	w.request("set-var(txn.lbctl_rules) '%s,map(%s,nobody)' if %s || %s",
		field(fieldGuard), w.path(RuleMap), pathIsDisguised, rewriteIsDisguised)
}

// listed holds for a client that is in the ranges that a field names.
func (w *writer) listed(n int) string {
	return fmt.Sprintf("{ '%s,concat(/,txn.lbctl_source),map_beg(%s)' -m found }", field(n), w.path(RangeMap))
}

// mapped makes an IPv4 address, in hexadecimal, an IPv6 one.
const mapped = "00000000000000000000FFFF"

// UnknownClient is the address of a client that a trusted proxy has not named in a form that can be read.
const UnknownClient = "0.0.0.0"

// addressLists refuses an unknown client wherever there is a list, since it may be anyone.
func (w *writer) addressLists() {
	refuse := w.either("deny", "reject")
	w.request("%s if { src %s :: } %s || { src %[2]s :: } %[4]s", refuse, UnknownClient, has(fieldAllow), has(fieldDeny))
	w.request("set-var(txn.lbctl_source) src,hex")
	w.request("set-var(txn.lbctl_source) str(%s),concat(,txn.lbctl_source) if { var(txn.lbctl_source) -m len 8 }", mapped)
	w.request("%s if %s !%s", refuse, has(fieldAllow), w.listed(fieldAllow))
	w.request("%s if %s %s", refuse, has(fieldDeny), w.listed(fieldDeny))
	w.request("%s if %s !{ '%s,concat(%s),map_beg(%s)' -m found }",
		refuse, has(fieldDeny), field(fieldDeny), present, w.path(RangeMap))
}

// BodyFilter is the line for a backend that any MaxBody applies to. It counts the bodies that give no length.
const BodyFilter = "filter lua.lbctl_body"

func (w *writer) maxBody() {
	w.request("set-var(txn.lbctl_max_body) %s,add(0) if %s", field(fieldMaxBody), has(fieldMaxBody))
	w.request("deny deny_status 503 if %s !{ var(txn.lbctl_counted) -m found }", has(fieldMaxBody))
	// req.hdr_val would read only 32 bits.
	w.request("deny deny_status 413 if { req.hdr(content-length),sub(txn.lbctl_max_body) -m int gt 0 }")
	w.response("set-status 413 if { var(txn.lbctl_too_large) -m found }")
}
