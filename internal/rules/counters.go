package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb/spec"
)

// MaxCounters is how many counters HAProxy has for a request. Each limit on a client takes one.
const MaxCounters = 3

// Counters returns how many counters some rules take together, such as those of a service and of its route.
func Counters(all ...spec.Rules) (n int) {
	for _, r := range all {
		if r.RateLimit != nil {
			n++
		}
		if r.MaxConnections > 0 {
			n++
		}
	}
	return n
}

func hasRateLimit(l *Layer) bool      { return l.RateLimit != nil }
func hasMaxConnections(l *Layer) bool { return l.MaxConnections > 0 }

// layersWith returns the layers that pass a test, one for each scope.
func (s Set) layersWith(test func(*Layer) bool) (layers []*Layer) {
	for _, layer := range s.Layers {
		if test(layer) {
			layers = append(layers, layer)
		}
	}
	return distinct(layers, func(l *Layer) string { return l.Scope })
}

// A limit is that of one layer, with the counter that it takes.
type limit struct {
	*Layer
	counter string
	// scope is the same for the requests that it counts together.
	scope string
}

// limits returns those of each kind that apply: the strictest, if overlapping routes bring more than can be counted.
//
// A route's take the counters from the last, since snippets mostly use the first. The guard's take them from the first,
// and only one of each kind. A route's limit gives way to the guard's if that has its counter, or is the same limit.
func (s Set) limits(isFace bool) (rates, connections []limit) {
	mostRates, mostConnections := MaxCounters, MaxCounters-1
	if isFace {
		mostRates, mostConnections = 1, 1
	}
	taken := 0
	take := func(l *Layer, scope string) limit {
		taken++
		counter := MaxCounters - taken
		if isFace {
			counter = taken - 1
		}
		return limit{Layer: l, counter: strconv.Itoa(counter), scope: Digest(scope)}
	}

	inFlight := func(l *Layer) float64 { return float64(l.MaxConnections) }
	limiting := strictest(s.layersWith(hasMaxConnections), mostConnections, inFlight)
	perSecond := func(l *Layer) float64 { return float64(l.RateLimit.Requests) / l.period().Seconds() }
	for _, l := range strictest(s.layersWith(hasRateLimit), min(mostRates, MaxCounters-len(limiting)), perSecond) {
		rates = append(rates, take(l, fmt.Sprint(l.Scope, l.period())))
	}
	for _, l := range limiting {
		connections = append(connections, take(l, l.Scope))
	}
	return rates, connections
}

// unlimited returns the clients that it does not count, or nil.
func (l limit) unlimited() *Ranges {
	prefixes, _ := spec.ParseRanges(l.Unlimited)
	return NewRanges(prefixes)
}

func (p *Passage) isAmong(list *Ranges) bool {
	return p.Client.IsValid() && !p.Client.IsUnspecified() && list.Has(p.Client)
}

// flagUnlimited begins the flag of a limit that passes over some clients. Its counter follows.
const flagUnlimited = "unlimited:"

// countAs keeps what any kind of limit needs, under the name of its values.
func (d *draft) countAs(name string, l limit) {
	d.put(name+"/scope", l.scope)
	if list := l.unlimited(); list != nil {
		d.flag(flagUnlimited + l.counter)
		d.refer(flagUnlimited+l.counter, list.part(passes))
	}
}

// counts reports whether a limit is to count the request, and notes that it does.
func (p *Passage) counts(l limit) bool {
	isTaken := func(other limit) bool { return other.counter == l.counter || other.scope == l.scope }
	if list := l.unlimited(); slices.ContainsFunc(p.counted, isTaken) || list != nil && p.isAmong(list) {
		return false
	}
	p.counted = append(p.counted, l)
	return true
}

// counters returns the numbers of the counters that a shape's flags of one kind take, in the order in which they were taken.
func (w *writer) counters(kind string) (numbers []string) {
	for _, flag := range w.Shape.Under(kind) {
		numbers = append(numbers, strings.Split(flag, ":")[1])
	}
	if !w.isGuard() {
		slices.Reverse(numbers)
	}
	return slices.Compact(numbers)
}

// guardScopes have the scope that the guard has counted the request in, for each of its counters.
var guardScopes = []string{"txn.lbctl_guard_scope_0", "txn.lbctl_guard_scope_1"}

// beginLimit takes the name of a limit's values, and the condition that the route has it. It leaves the limit's scope in
// txn.lbctl_scope and the client in txn.lbctl_counted_as, and returns the condition that the request is to be counted.
// An IPv6 client has all of a /64.
func (w *writer) beginLimit(name, counter, has string) (counts string) {
	w.load("scope", w.value(name+"/scope"), has)
	counts = has
	if flag := flagUnlimited + counter; w.Shape.Has(flag) {
		w.findSource()
		w.request("unset-var(txn.lbctl_scope) if %s %s", w.has(flag), w.passesList(flag))
		if w.isGuard() {
			counts += " { var(txn.lbctl_scope) -m found }"
		}
	}
	if w.isGuard() {
		w.request("set-var(txn.lbctl_guard_scope_%s) var(txn.lbctl_scope) if %s", counter, counts)
	} else {
		tests := []string{"{ var(txn.lbctl_guard_scope_" + counter + ") -m found }"}
		for _, variable := range guardScopes {
			tests = append(tests, "{ var("+variable+"),strcmp(txn.lbctl_scope) eq 0 }")
		}
		w.request("unset-var(txn.lbctl_scope) if %s", strings.Join(tests, " || "))
		counts += " { var(txn.lbctl_scope) -m found }"
	}
	w.findSource()
	w.request("%s if %s { sc_tracked(%s) }", w.refuse(503), counts, counter)
	w.request(`set-var(txn.lbctl_counted_as) 'var(txn.lbctl_source),regsub("^(?!%s)(.{16}).*","\\1")' if %s`, mapped, counts)
	return counts
}

// track has a counter follow the client in txn.lbctl_counted_as, within the scope in txn.lbctl_scope.
func (w *writer) track(counter, table, expiry, stored, condition string) {
	if w.tables == nil {
		w.tables = map[string]string{}
	}
	table = "lbctl::" + table
	w.tables[table] = fmt.Sprintf("type binary len 20 size 100k expire %s store %s", expiry, stored)
	w.request("track-sc%s var(txn.lbctl_scope),concat(/,txn.lbctl_counted_as),sha1 table %s if %s", counter, table, condition)
	if counter == "1" && !w.TCP && !w.isGuard() && w.written.Add(TimeElsewhere) {
		w.lines = append(w.lines, TimeElsewhere)
	}
}

// TimeElsewhere is the line for a backend whose requests may have no counter 1 left, in which an answer's time is counted.
const TimeElsewhere = "http-response track-sc0 var(txn.lbctl_timed) table " + worker.TimingTable +
	" unless { sc1_http_req_cnt -m found }"

// strictest returns at most so many layers: those that allow the least.
func strictest(layers []*Layer, most int, allows func(*Layer) float64) []*Layer {
	if len(layers) <= most {
		return layers
	}
	slices.SortStableFunc(layers, func(a, b *Layer) int { return cmp.Compare(allows(a), allows(b)) })
	return layers[:most]
}
