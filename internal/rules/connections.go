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
		_, limits := s.limits(d.isFace)
		for _, l := range limits {
			flag := "max_connections:" + l.counter
			d.flag(flag)
			d.put(flag, strconv.Itoa(l.MaxConnections))
			d.countAs(flag, l)
		}
	},
	lines: func(w *writer) {
		for _, counter := range w.counters("max_connections") {
			flag := "max_connections:" + counter
			counts := w.beginLimit(flag, counter, w.has(flag))
			w.load("most", w.value(flag)+",add(0)", counts)
			w.track(counter, "connections", "10s", "conn_cur", counts)
			w.request("%s if %s { sc_conn_cur(%s),sub(txn.lbctl_most) gt 0 }", w.refuse(429), counts, counter)
		}
	},
	apply: func(p *Passage) {
		_, limits := p.set.limits(p.isFace)
		for _, l := range limits {
			if p.counts(l) {
				p.tell("max_connections answers 429 past %d requests in flight, for each client", l.MaxConnections)
			}
		}
	},
}
