package rules

import (
	"strconv"
	"time"
)

var responseTimeout = kind{
	flag:  "timeout",
	about: "timeouts.response: the route's takes the place of the service's.",
	compile: func(d *draft, s Set) {
		if limit := s.responseTimeout(); limit > 0 {
			d.flag("timeout")
			d.put("timeout", strconv.FormatInt(max(limit.Milliseconds(), 1), 10))
		}
	},
	lines: func(w *writer) {
		has := w.has("timeout")
		w.load("timeout", w.value("timeout")+",add(0)", has)
		w.request("set-timeout server var(txn.lbctl_timeout) if %s", has)
	},
	apply: func(p *Passage) {
		if limit := p.set.responseTimeout(); limit > 0 {
			p.tell("timeouts.response answers 504 if the endpoint is silent for %s", limit)
		}
	},
}

func (s Set) responseTimeout() time.Duration {
	return s.last(func(l *Layer) bool { return l.ResponseTimeout > 0 }).ResponseTimeout
}
