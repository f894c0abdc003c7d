package inspect

import (
	"context"
	"fmt"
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
func (q Inquiry) failing(s serviceView) failing {
	var changed time.Time
	for _, e := range s.rows {
		if e.Since.After(changed) {
			changed = e.Since
		}
	}
	c, length := latest(s.traffic.Series, changed)
	definition := q.Service(s.name)
	byRules := traffic.Excess(c.Failures, c.Errors+c.Refused+c.Unanswered+c.Unplaced)
	if !asksLogin(definition) || q.Override(s.name).Maintenance != nil {
		byRules = 0
	}
	if definition.MaxConn == 0 {
		c.Unplaced = 0
	}
	c.Retried = 0
	c.Failures = min(c.Failures, c.Errors+c.Refused+c.Unanswered+c.Unplaced+byRules)
	return failingOf(c, length, "lbctl status "+s.name+" shows on which endpoints; see their logs")
}

func asksLogin(s *spec.Service) bool {
	return slices.ContainsFunc(s.AllRules(), func(r *spec.Rules) bool { return r.ForwardAuth != nil })
}

// byTraffic adds the step for what requests have met, if there have been any.
func (x *draft) byTraffic(f failing, recent *spec.Recent) {
	switch {
	case f.share >= tooMany:
		x.stop(trafficStage, f.cure, "%s", f.detail)
	case f.share > 0:
		x.pass(trafficStage, "%s", f.detail)
		x.qualify("fails %s of its requests", prose.Percent(f.share))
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
	x.byTraffic(failingOf(c, length, "see its log, and that it listens at "+e.Destination()), Recent(series))
}
