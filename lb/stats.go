package lb

import (
	"context"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/traffic"
)

// Stats counts what a Controller has done since it was made, for metrics.
type Stats struct {
	// Reloads is keyed by reason: "config" (listeners, global settings, or [Controller.Reload]), "service",
	// "socket" (it could not make a change), "foreign" (someone else's config or reload), or else "readd".
	Reloads map[string]uint64
	Drains  map[drain.Outcome]uint64
	// Repairs counts what the audit corrected.
	Repairs uint64
	// Applied is the time from each change until HAProxy was confirmed to have it.
	Applied Histogram
	// DroppedLogLines counts the lines that the Logger was too far behind to be given.
	DroppedLogLines uint64
}

// Usage is what HAProxy has counted for each service, through its reloads.
type Usage struct {
	// At is when HAProxy was read. Calls that come close together share a reading.
	At       time.Time
	Services map[string]ServiceUsage
}

// ServiceUsage is one service's part of a [Usage]. Its counts are for working out rates:
// they begin with those of the workers that run when the Controller starts.
type ServiceUsage struct {
	// Requests counts the requests that have ended, and Errors the ones that failed, as [Recent] counts them.
	// If TCP is set they count the connections, and those that failed.
	Requests uint64
	Errors   uint64
	TCP      bool
	// Durations has the time until the headers of a response, or until the failure. Its Sum takes each for the middle of a
	// narrow bucket. It is nil for TCP, and before the first request.
	Durations *Histogram
	// ResponseTime is the average of those in the last minute.
	ResponseTime time.Duration
	// Waiting counts the requests that wait now, for an endpoint to serve or to have room under MaxConn.
	Waiting int
}

// Usage asks HAProxy for each service's counts of requests. For the Controller's own work, see [Controller.Stats].
func (c *Controller) Usage(ctx context.Context) (Usage, error) {
	r := c.store.Report()
	err := r.Trouble
	if err == nil {
		err = c.store.Meter().Refresh(ctx, r.Workers)
	}
	if err != nil {
		return Usage{}, fault.Errorf(ErrUnreachable, "ask HAProxy: %w", err)
	}
	v, totals := c.store.View(), c.store.Meter().Totals()
	usage := Usage{At: totals.At, Services: map[string]ServiceUsage{}}
	for name, isTCP := range v.Backends() {
		if !r.Absent.Has(name) {
			usage.Services[name] = usageOf(totals.Services[name], isTCP, totals.Waiting[name])
		}
	}
	return usage, nil
}

func usageOf(series traffic.Series, isTCP bool, waiting int) ServiceUsage {
	total := series.Total()
	usage := ServiceUsage{Requests: total.Requests, Errors: total.Failures, TCP: isTCP, Waiting: waiting}
	if len(total.Durations) == 0 {
		return usage
	}
	usage.Durations = histogramOf(total.Durations)
	if last := series.Last(time.Now(), traffic.Window).Durations; last.Count() > 0 {
		usage.ResponseTime = last.Sum() / time.Duration(last.Count()) //nolint:gosec // it is one minute's count
	}
	return usage
}

// histogramOf has Prometheus' usual bounds, one below them, and two for timeouts.
func histogramOf(d traffic.Durations) *Histogram {
	h := &Histogram{Count: d.Count(), Sum: d.Sum(), AtMost: map[time.Duration]uint64{}}
	for _, ms := range []time.Duration{1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 75_000} {
		h.AtMost[ms*time.Millisecond] = h.Count - d.Beyond(ms*time.Millisecond)
	}
	return h
}
