package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lbctl/lbctl/internal/worker"
)

// A Frontend writes the lines that find a request's route. Each listener has one map of routes, in which the longest key
// that begins "HOST/PATH/?" wins. It is looked in once for each tier of hosts, until one has a route.
type Frontend struct {
	Section
	Listener string
	// Name is a fetch for the host, or is empty if the listener sees none.
	Name string
	// Spares is whether a service may be in a spare backend.
	Spares bool
	// Parks and Waits are whether requests can be parked, and can wait for an endpoint.
	Parks, Waits bool
}

func (f Frontend) writer() *writer { return &writer{Section: f.Section, variable: routeVariable} }

// The tiers of hosts, other than "**N" for the hosts that have "**." in front of N labels.
const (
	exactTier    = "exact"
	wildcardTier = "wildcard"
	anyTier      = "any"
)

func tierOf(host string) string {
	switch {
	case host == "":
		return anyTier
	case strings.HasPrefix(host, "**."):
		return fmt.Sprint("**", strings.Count(host, "."))
	case strings.HasPrefix(host, "*."):
		return wildcardTier
	default:
		return exactTier
	}
}

// HostsFor returns the hosts whose routes could take a request for a name, in the order in which they are tried.
func HostsFor(name string) []string {
	hosts := []string{name}
	_, parent, hasParent := strings.Cut(name, ".")
	if hasParent {
		hosts = append(hosts, "*."+parent)
	}
	for ; hasParent; _, parent, hasParent = strings.Cut(parent, ".") {
		hosts = append(hosts, "**."+parent)
	}
	return append(hosts, "")
}

// A table is the routes of a listener, or the guard's entries among them, as one request is looked up in them.
type table struct {
	Frontend
	// needs has the tiers as "host:TIER", and those with patterns as "choice:TIER". mark follows the host in each key.
	needs Shape
	mark  string
	// path is the variable to look up, method is an expression, and found is the variable for the value.
	path, method, found string
	// secondPath is the guard's variable for the second reading, if it has patterns.
	secondPath string
}

// tiers returns the tiers in the order in which they are tried.
func (t table) tiers() []string {
	rank := func(tier string) int {
		labels, _ := strconv.Atoi(strings.TrimPrefix(tier, "**"))
		return map[string]int{exactTier: -1000, wildcardTier: -999}[tier] - labels
	}
	return slices.SortedFunc(slices.Values(t.needs.below("host:")), func(a, b string) int { return rank(a) - rank(b) })
}

func (t table) key(tier string) string {
	rest := fmt.Sprintf("concat(%s,%s)", t.mark, t.path)
	switch {
	case tier == exactTier:
		return "var(txn.lbctl_name)," + rest
	case tier == wildcardTier:
		return `var(txn.lbctl_name),regsub("^[^.]+",*),` + rest
	case tier != anyTier:
		return fmt.Sprintf(`var(txn.lbctl_name),regsub("^.+(([.][^.]+){%s})$|.+","**\\1"),%s`, tier[2:], rest)
	case t.mark == "":
		return "var(" + t.path + ")"
	default:
		return fmt.Sprintf("str(%s),concat(,%s)", t.mark, t.path)
	}
}

// lookUp writes the look-up for one tier, which a condition, if any, confines.
func (t table) lookUp(w *writer, tier, condition string) {
	if condition != "" {
		condition = " if " + condition
	}
	w.request("set-var(%s) '%s,map_beg(%s)'%s", t.found, t.key(tier), t.routeMap(), condition)
}

// isFound returns the condition that a tier has had a route.
func (t table) isFound(w *writer) string {
	return w.acl(strings.TrimPrefix(t.found, "txn.lbctl_")+"_found", fmt.Sprintf("var(%s) -m len gt %d", t.found, len(NoRoute)))
}

// tidyName gives a host one spelling. It ends at a slash too, or a client could pick its route with "Host: x.test/public".
const tidyName = ",field(1,:/),rtrim(.),lower"

// FindRoute returns the lines that leave the route's value in a variable, let the request wait if it must, and guard it.
// afterWait are the caller's lines for a request that has waited, which must end its rules.
func (f Frontend) FindRoute(afterWait []string) []string {
	w := f.writer()
	routes := table{
		Frontend: f,
		needs:    f.Shape.With("host:" + exactTier).With("host:" + wildcardTier).With("host:" + anyTier),
		path:     "txn.lbctl_path",
		method:   "method",
		found:    routeVariable,
	}
	if f.Name == "" {
		w.request("set-var(%s) 'str(/),map_beg(%s)'", routeVariable, f.routeMap())
		f.park(w)
	} else {
		w.comment("The path gets one spelling.")
		f.findPath(w)
		w.comment(`The longest key that begins "HOST/PATH/?" gives the route: SERVICE/plain, or SERVICE/HASH+RULE+RULE+.`)
		f.findByName(w, f.Name+tidyName, "")
		f.park(w)
		f.leaveEarly(w)
		f.keepName(w)
		routes.choose(w, exactTier)
		w.comment("A request that its own host has no route for goes to those of wildcards, and then of any host.")
		for _, tier := range routes.tiers()[1:] {
			routes.lookUp(w, tier, "!"+routes.isFound(w))
			routes.choose(w, tier)
		}
	}
	if f.Waits {
		w.wait()
	}
	w.lines = append(w.lines, afterWait...)
	f.guard(w)
	return w.lines
}

// findByName looks the request up among the routes of exact hosts, given an expression for its host.
func (f Frontend) findByName(w *writer, name, condition string) {
	w.request("set-var(%s) '%s,concat(,txn.lbctl_path),map_beg(%s)'%s", routeVariable, name, f.routeMap(), condition)
}

func (f Frontend) routeMap() string { return worker.MapPath(f.Dir, f.Listener) }

// keepName leaves the host in txn.lbctl_name. A variable costs as much as a look-up, so the commonest request does without.
func (f Frontend) keepName(w *writer) {
	w.comment("The other requests need their host again. An IPv6 address is looked up without its brackets.")
	w.request("set-var(txn.lbctl_name) %s%s", f.Name, tidyName)
	if !f.TCP {
		f.findByName(w, f.Name+",word(1,[]),lower,set-var(txn.lbctl_name)", " if { var(txn.lbctl_name) -m beg [ }")
	}
}

func (f Frontend) findPath(w *writer) {
	if f.TCP {
		w.request("set-var(txn.lbctl_path) str(/)")
		return
	}
	w.request("set-var(txn.lbctl_path) path,concat(/?)")

	w.comment("What need not be escaped is not, and the other escapes are in upper case. With no escape, these do nothing.")
	const needless = `2[146-9b-e]|3[0-9ad]|40|[46][1-9a-f]|[57][0-9a]|5f|7e`
	w.request(`set-var(txn.lbctl_escaped) 'path,regsub("%%(?!%s)",%%25,gi),url_dec,concat(/?)' if { path -m sub %% }`, needless)
	w.request("set-var(txn.lbctl_escaped) 'var(txn.lbctl_escaped)%s'", raiseInEscapes("abc"))
	w.request("set-var(txn.lbctl_path) 'var(txn.lbctl_escaped)%s'", raiseInEscapes("def"))
}

// raiseInEscapes returns the converters that put some hexadecimal digits in upper case, wherever they are in an escape.
func raiseInEscapes(digits string) (converters string) {
	for _, digit := range digits {
		upper := unicode.ToUpper(digit)
		converters += fmt.Sprintf(`,regsub("(%%.?)%c","\\1%c",g),regsub(%%%[1]c,%%%[2]c,g)`, digit, upper)
	}
	return converters
}

func (f Frontend) park(w *writer) {
	if f.Parks {
		w.lines = append(w.lines, worker.ParkLines(w.Dir, w.TCP)...)
	}
}

// isSimple tests that a route's value is for one service. That of a split ends in a number, and that of a choice in "?".
const isSimple = "var(" + routeVariable + ") -m end " + plainEnd + " +"

// leaveEarly spares the commonest request the conditions of all the later lines.
func (f Frontend) leaveEarly(w *writer) {
	if !f.Last || f.TCP {
		return
	}
	w.comment("Most requests are done here: their host's route is for one service, which is serving.")
	simple := w.acl("simple", isSimple) + " !" + w.waits()
	var tests []string
	for _, unguarded := range f.unguarded(w) {
		tests = append(tests, strings.TrimSpace(simple+" "+unguarded))
	}
	w.request("allow if %s", strings.Join(tests, " || "))
}

// toBackend returns the converters that note a service's name, and give the name of its backend.
func (f Frontend) toBackend() string {
	note := ",set-var(" + serviceVariable + ")"
	if !f.Spares {
		return note
	}
	// This takes the first word of "SPARE/SERVICE", or of "//SERVICE".
	return fmt.Sprintf("%s,map(%s,/),concat(/,%s),word(1,/)", note, f.writer().path(worker.SpareMap), serviceVariable)
}
