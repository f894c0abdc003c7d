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

func (s Set) rateLimits(isFace bool) []*Layer {
	return s.limitingBy(isFace, func(l *Layer) bool { return l.RateLimit != nil })
}

// countedRates returns the layers whose limits apply: the strictest, if overlapping routes bring more than can be counted.
func (s Set) countedRates(isFace bool) []*Layer {
	rate := func(l *Layer) float64 { return float64(l.RateLimit.Requests) / l.period().Seconds() }
	return strictest(s.rateLimits(isFace), MaxCounters-len(s.connectionLimits(isFace)), rate)
}

// rateLimits gives each limit the flag "rate_limit:COUNTER:TABLE", with ":HEADER" if it counts by one.
func (d *draft) rateLimits(s Set) {
	for _, layer := range s.countedRates(d.isFace) {
		name := "rate_limit:" + d.counter()
		d.flag(strings.TrimSuffix(name+":"+tableFor(layer.period())+":"+strings.ToLower(layer.RateLimit.Header), ":"))
		d.put(name+"/requests", strconv.Itoa(layer.RateLimit.Requests))
		d.put(name+"/milliseconds", fmt.Sprint(layer.period().Milliseconds()))
		d.put(name+"/scope", Digest(fmt.Sprint(layer.Scope, layer.period())))
	}
}

func (w *writer) rateLimit(counter string) {
	name := "rate_limit:" + counter
	has := w.has(name + ":")
	w.load("most", w.value(name+"/requests")+",add(0)", has)
	w.load("period", w.value(name+"/milliseconds")+",add(0)", has)
	w.load("scope", w.value(name+"/scope"), has)
	w.findClient(counter, has)
	for _, flag := range w.Shape.Under(name) {
		is := w.has(flag)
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
	for _, layer := range p.set.countedRates(p.isFace) {
		limit := layer.RateLimit
		key := fmt.Sprint(layer.Scope, layer.period(), p.header(limit.Header, p.countedAs()))
		words := fmt.Sprintf("rate_limit answers 429 past %d requests in %s, for each %s",
			limit.Requests, layer.period(), cmp.Or(strings.ToLower(limit.Header), "client"))
		switch {
		case len(p.Header.Values(limit.Header)) > 1:
			p.refuse(400, "send it once", "rate_limit answers 400: the request has %s twice", limit.Header)
			return
		case p.World != nil && p.World.Count(key, layer.period()) > limit.Requests:
			p.refuse(429, "wait", "%s", words)
			return
		default:
			p.tell("%s", words)
		}
	}
}
