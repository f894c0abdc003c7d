package lb

import (
	"context"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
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

// ServiceUsage is one service's part of a [Usage]. Its counts are for working out rates: they begin with
// those of the workers that run at the first call, and miss the reloads that come over ten minutes after a call.
type ServiceUsage struct {
	// Requests counts the requests that have ended, and Errors the ones that got a 5xx, from an endpoint or from HAProxy.
	// If TCP is set they count the connections, and those that failed.
	Requests uint64
	Errors   uint64
	TCP      bool
	// ResponseTime is the average time until the headers of a response, over about the last thousand. It is 0 for TCP.
	ResponseTime time.Duration
	// Waiting counts the requests that wait now, for an endpoint to serve or to have room under MaxConn.
	Waiting int
}

// Usage asks HAProxy for each service's counts of requests. For the Controller's own work, see [Controller.Stats].
func (c *Controller) Usage(ctx context.Context) (Usage, error) {
	r := c.store.Report()
	if r.Trouble != nil {
		return Usage{}, fault.Errorf(ErrUnreachable, "ask HAProxy: %w", r.Trouble)
	}
	reading, err := c.loop.Meter().Read(ctx, haproxy.Client{Host: c.store.Host}, r.Workers)
	if err != nil {
		return Usage{}, fault.Errorf(ErrUnreachable, "ask HAProxy: %w", err)
	}
	usage := Usage{At: reading.At, Services: make(map[string]ServiceUsage, len(reading.Counters))}
	for _, name := range c.store.View().AllServices() {
		if counted, ok := reading.Counters[name]; ok {
			usage.Services[name] = ServiceUsage{
				Requests:     counted.Requests,
				Errors:       counted.Errors,
				TCP:          !counted.HTTP,
				ResponseTime: counted.ResponseTime,
				Waiting:      reading.Waiting[name],
			}
		}
	}
	return usage, nil
}
