package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/traffic"
	"github.com/lbctl/lbctl/lb/spec"
)

const (
	trafficStage = "traffic"
	// Traffic stops where this share of the requests fails. A smaller share is a caveat.
	tooMany = 0.05
	// trafficPatience is how long an explanation waits for the latest counts, before it goes by the last reading.
	trafficPatience = time.Second
)

// readTraffic brings a service's counts up to date, so that a request which has just failed is known.
func (q Inquiry) readTraffic(ctx context.Context, service string) {
	if q.report.Serving() {
		ctx, cancel := context.WithTimeout(ctx, trafficPatience)
		defer cancel()
		_ = q.store.Meter().ReadService(ctx, service)
	}
}

// latest returns the counts for the shortest stretch of time that has any request, and the length of that.
// There are none if all came before a time.
func latest(s traffic.Series, since time.Time) (traffic.Counts, time.Duration) {
	for _, length := range []time.Duration{5 * time.Second, 20 * time.Second, traffic.Window} {
		if last := s.Last(time.Now(), length); last.Requests > 0 && s.Changed().After(since) {
			return last.Counts, length
		}
	}
	return traffic.Counts{}, 0
}

// A failing is the requests of a service or an endpoint that are failing now. With none, it is zero.
type failing struct {
	share  float64
	detail string
	cure   string
	// isDoubtful is for requests that have not failed, but that most have had no answer yet.
	isDoubtful bool
}

func failingOf(c traffic.Counts, length time.Duration, cure string) failing {
	if c.Failures == 0 {
		return failing{}
	}
	if c.Unplaced > max(c.Errors, c.Refused, c.Unanswered) {
		cure = "add endpoints, or raise maxconn or timeouts.queue"
	}
	share := min(float64(c.Failures)/float64(c.Requests), 1)
	const format = "%s of the requests fail: %d of %d in the last %s, of which %s"
	detail := fmt.Sprintf(format, prose.Percent(share), c.Failures, c.Requests, length, c.Causes())
	return failing{share: share, detail: detail, cure: cure}
}

// failing leaves out the 5xx that the service's own rules, or its having had no endpoint, explain.
// Those of a login server count only for requests that ask one.
func (q Inquiry) failing(s serviceView, asksLogin bool) failing {
	var changed time.Time
	for _, e := range s.rows {
		if e.Since.After(changed) {
			changed = e.Since
		}
	}
	c, length := latest(s.traffic.Series, changed)
	definition := q.Service(s.name)
	byRules := traffic.Excess(c.Failures, c.Errors+c.Refused+c.Unanswered+c.Unplaced)
	if !asksLogin || q.Override(s.name).Maintenance != nil {
		byRules = 0
	}
	if definition.MaxConn == 0 {
		c.Unplaced = 0
	}
	c.Retried = 0
	c.Failures = min(c.Failures, c.Errors+c.Refused+c.Unanswered+c.Unplaced+byRules)
	cure := "lbctl status " + s.name + " shows on which endpoints; see their logs"
	return worse(failingOf(c, length, cure), hanging(changed, cure, slices.Collect(maps.Values(s.traffic.Servers))...))
}

// hanging finds the requests that some endpoints have taken and not answered, if those are most since a time.
// Those are no failures yet, and never become any if their clients give up first.
func hanging(since time.Time, cure string, servers ...traffic.Series) failing {
	const stretch, fewest = 20 * time.Second, 3
	var all traffic.Sample
	for _, series := range servers {
		if series.Changed().After(since) {
			all = all.Plus(series.Last(time.Now(), stretch))
		}
	}
	if all.Overdue < fewest || all.Overdue <= all.Requests {
		return failing{}
	}
	const format = "%d of %d requests in the last %s have had no answer for over a second"
	f := failing{share: 1, detail: fmt.Sprintf(format, all.Overdue, all.Overdue+all.Requests, stretch), cure: cure}
	if all.Requests > all.Failures { // they may be long polls
		f.share, f.isDoubtful = 0, true
	}
	return f
}

func worse(a, b failing) failing {
	if b.share > a.share || a.share == 0 {
		return b
	}
	return a
}

func (q Inquiry) asksLogin(service string) bool {
	return slices.ContainsFunc(q.RulesReaching(service), func(r *spec.Rules) bool { return r.ForwardAuth != nil })
}

// byTraffic adds the step for what requests have met, if there have been any.
func (x *draft) byTraffic(f failing, recent *spec.Recent) {
	switch {
	case f.share >= tooMany:
		x.stop(trafficStage, f.cure, "%s", f.detail)
	case f.share > 0:
		x.pass(trafficStage, "%s", f.detail)
		x.qualify("fails %s of its requests", prose.Percent(f.share))
	case f.isDoubtful:
		x.pass(trafficStage, "%s", f.detail)
		x.qualify("has yet to answer most of its requests")
	case recent != nil && recent.P50 == 0:
		x.pass(trafficStage, "%d in the last minute, of which %d failed", recent.Requests, recent.Failures)
	case recent != nil:
		x.pass(trafficStage, "%d requests in the last minute, of which %d failed; p50 %s, p95 %s, p99 %s",
			recent.Requests, recent.Failures, prose.Duration(recent.P50), prose.Duration(recent.P95), prose.Duration(recent.P99))
	}
}

func byOwnTraffic(x *draft, s serviceView, e *store.Endpoint) {
	if e.Ejected() {
		cure := "see its log; once it is mended, this lets it in at once: lbctl start " + e.Name()
		x.stop(trafficStage, cure, "it is %s", e.Ejection)
		return
	}
	series := s.traffic.Servers[e.Server]
	c, length := latest(series, e.FreshSince())
	cure := "see its log, and that it listens at " + e.Destination()
	x.byTraffic(worse(failingOf(c, length, cure), hanging(e.FreshSince(), cure, series)), Recent(series))
}
