package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/lb/spec"
)

// MaxCounters is how many counters HAProxy has for a request. Each limit on a client takes one.
const MaxCounters = 3

// Counters returns how many counters the rules of a service and of its route take together.
func Counters(service, route spec.Rules) int {
	s := Set{Layers: []*Layer{{Rules: service, Scope: "service"}, {Rules: route, Scope: "route"}}}
	return len(s.rateLimits(false)) + len(s.connectionLimits(false))
}

// limiting returns the layers whose limits count a request. The guard leaves out those of a whole service:
// the request either meets them in that service's backend, or does not go there.
func (s Set) limiting(isFace bool) []*Layer {
	if !isFace {
		return s.Layers
	}
	return slices.DeleteFunc(slices.Clone(s.Layers), func(l *Layer) bool { return l.OfService })
}

// limitingBy returns the limiting layers that pass a test, one for each scope.
func (s Set) limitingBy(isFace bool, test func(*Layer) bool) (layers []*Layer) {
	for _, layer := range s.limiting(isFace) {
		if test(layer) {
			layers = append(layers, layer)
		}
	}
	return distinct(layers, func(l *Layer) string { return l.Scope })
}

// counter takes the next of HAProxy's counters, and returns its number. A route's begin at the last,
// since snippets mostly use the first. The guard's begin at the first, to leave the others to the route.
func (d *draft) counter() string {
	d.counters++
	if d.isFace {
		return strconv.Itoa(d.counters - 1)
	}
	return strconv.Itoa(MaxCounters - d.counters)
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

// findClient leaves in txn.lbctl_counted_as the client, for a counter that must be free. An IPv6 client has all of a /64.
func (w *writer) findClient(counter, condition string) {
	w.findSource()
	w.request("%s if %s { sc_tracked(%s) }", w.refuse(503), condition, counter)
	w.request(`set-var(txn.lbctl_counted_as) 'var(txn.lbctl_source),regsub("^(?!%s)(.{16}).*","\\1")' if %s`, mapped, condition)
}

// track has a counter follow the client in txn.lbctl_counted_as, within the scope in txn.lbctl_scope.
func (w *writer) track(counter, table, expiry, stored, condition string) {
	if w.tables == nil {
		w.tables = map[string]string{}
	}
	table = "lbctl::" + table
	w.tables[table] = fmt.Sprintf("type binary len 20 size 100k expire %s store %s", expiry, stored)
	w.request("track-sc%s var(txn.lbctl_scope),concat(/,txn.lbctl_counted_as),sha1 table %s if %s", counter, table, condition)
}

// strictest returns at most so many layers: those that allow the least.
func strictest(layers []*Layer, most int, allows func(*Layer) float64) []*Layer {
	if len(layers) <= most {
		return layers
	}
	slices.SortStableFunc(layers, func(a, b *Layer) int { return cmp.Compare(allows(a), allows(b)) })
	return layers[:most]
}
