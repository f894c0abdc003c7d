package rules

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A client's period begins with its first request, and its count starts anew when that period is over. HAProxy's
// own rates would not do: they guess at a period that slides, and so refuse clients who keep within their limit.
var rateLimit = kind{
	flag:    "rate_limit",
	about:   "rate_limit: a client's period begins with its first request, and any past the limit are refused until it ends.",
	compile: (*draft).rateLimits,
	lines: func(w *writer) {
		for _, counter := range w.counters("rate_limit") {
			w.rateLimit(counter)
		}
		w.retryAfter()
	},
	apply: (*Passage).rateLimits,
}

// rateTables are the stick tables, each with the longest period that it counts. A short period's counts go sooner.
var rateTables = map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour}

func tableFor(period time.Duration) string {
	best := "day"
	for name, longest := range rateTables {
		if period <= longest && longest < rateTables[best] {
			best = name
		}
	}
	return best
}

func (l *Layer) period() time.Duration {
	return cmp.Or(l.RateLimit.Per, time.Second).Truncate(time.Millisecond)
}

// rateLimits gives each limit the flag "rate_limit:COUNTER:TABLE", with ":HEADER" if it counts by one.
func (d *draft) rateLimits(s Set) {
	limits, _ := s.limits(d.isFace)
	for _, limit := range limits {
		name := "rate_limit:" + limit.counter
		d.flag(strings.TrimSuffix(name+":"+tableFor(limit.period())+":"+strings.ToLower(limit.RateLimit.Header), ":"))
		d.put(name+"/requests", strconv.Itoa(limit.RateLimit.Requests))
		d.put(name+"/milliseconds", fmt.Sprint(limit.period().Milliseconds()))
		d.countAs(name, limit)
	}
}

func (w *writer) rateLimit(counter string) {
	name := "rate_limit:" + counter
	has := w.beginLimit(name, counter, w.has(name+":"))
	w.load("most", w.value(name+"/requests")+",add(0)", has)
	w.load("period", w.value(name+"/milliseconds")+",add(0)", has)
	for _, flag := range w.Shape.Under(name) {
		is := w.has(flag) + " { var(txn.lbctl_scope) -m found }"
		table, header, byHeader := strings.Cut(strings.TrimPrefix(flag, name+":"), ":")
		if byHeader {
			w.request("deny deny_status 400 if %s { req.fhdr_cnt(%s) gt 1 }", is, header) // the service may take either
			w.request("set-var(txn.lbctl_counted_as) req.fhdr(%s),concat(=) if %s", header, is)
		}
		w.track(counter, "rate-"+table, fmt.Sprint(rateTables[table].Seconds(), "s"), "gpc0,gpt0", is)
	}

	// gpt0 has the low 32 bits of the period's last millisecond. Once that is past, the time left wraps around.
	w.request("set-var(txn.lbctl_now) date(0,ms) if %s", has)
	w.request("set-var(txn.lbctl_left) sc_get_gpt0(%s),sub(txn.lbctl_now),and(4294967295) if %s", counter, has)
	isOver := has + " " + w.acl("period_is_over", "var(txn.lbctl_left),sub(txn.lbctl_period) -m int gt 1000")
	w.request("set-var(txn.lbctl_count) sc_clr_gpc0(%s) if %s", counter, isOver)
	w.request("sc-set-gpt0(%s) var(txn.lbctl_now),add(txn.lbctl_period),sub(1) if %s", counter, isOver)
	w.request("set-var(txn.lbctl_left) var(txn.lbctl_period),sub(1) if %s", isOver)

	isPast := fmt.Sprintf("{ sc_inc_gpc0(%s),sub(txn.lbctl_most) gt 0 }", counter)
	w.request("set-var(txn.lbctl_retry) var(txn.lbctl_left),div(1000),add(1) if %s %s", has, isPast)
	w.request("deny deny_status 429 if { var(txn.lbctl_retry) -m found }")
}

func (w *writer) retryAfter() {
	if w.written.Add("txn.lbctl_retry") {
		w.response("set-header retry-after %%[var(txn.lbctl_retry)] if { var(txn.lbctl_retry) -m found }")
	}
}

func (p *Passage) rateLimits() {
	limits, _ := p.set.limits(p.isFace)
	for _, limit := range limits {
		if !p.counts(limit) {
			continue
		}
		rate := limit.RateLimit
		key := limit.scope + p.header(rate.Header, p.countedAs())
		words := fmt.Sprintf("rate_limit answers 429 past %d requests in %s, for each %s",
			rate.Requests, limit.period(), cmp.Or(strings.ToLower(rate.Header), "client"))
		switch {
		case len(p.Header.Values(rate.Header)) > 1:
			p.refuse(400, "send it once", "rate_limit answers 400: the request has %s twice", rate.Header)
			return
		case p.World != nil && p.World.Count(key, limit.period()) > rate.Requests:
			p.refuse(429, "wait", "%s", words)
			return
		default:
			p.tell("%s", words)
		}
	}
}
