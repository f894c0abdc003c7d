package rules

import (
	"strconv"

	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

var maxConnections = kind{
	flag:  "max_connections",
	about: "max_connections: a client that has too many requests in flight is refused.",
	tcp:   true,
	check: func(r spec.Rules) error { return valid.Count(r.MaxConnections, 1_000_000) },
	compile: func(d *draft, s Set) {
		for _, layer := range s.connectionLimits(d.isFace) {
			flag := "max_connections:" + d.counter()
			d.flag(flag)
			d.put(flag, strconv.Itoa(layer.MaxConnections))
			d.put(flag+"/scope", Digest(layer.Scope))
		}
	},
	lines: func(w *writer) {
		for _, counter := range w.counters("max_connections") {
			flag := "max_connections:" + counter
			has := w.has(flag)
			w.load("most", w.value(flag)+",add(0)", has)
			w.load("scope", w.value(flag+"/scope"), has)
			w.findClient(counter, has)
			w.track(counter, "connections", "10s", "conn_cur", has)
			w.request("%s if %s { sc_conn_cur(%s),sub(txn.lbctl_most) gt 0 }", w.refuse(429), has, counter)
		}
	},
	apply: func(p *Passage) {
		for _, layer := range p.set.connectionLimits(p.isFace) {
			p.tell("max_connections answers 429 past %d requests in flight, for each client", layer.MaxConnections)
		}
	},
}

// connectionLimits returns the layers that have one. Overlapping routes may bring more than can be counted.
func (s Set) connectionLimits(isFace bool) []*Layer {
	layers := s.limitingBy(isFace, func(l *Layer) bool { return l.MaxConnections > 0 })
	return strictest(layers, MaxCounters-1, func(l *Layer) float64 { return float64(l.MaxConnections) })
}
