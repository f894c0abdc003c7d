// Package metrics shows a Controller to Prometheus. All is read at the scrape, so nothing costs anything in between.
package metrics

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lbctl/lbctl/lb"
)

// Options adjust a collector. The zero value suits most programs.
type Options struct {
	// Status is called in place of [lb.Controller.Status], for a program that adds problems of its own.
	Status func() lb.Status
	// DroppedLogLines counts the lines that the program's own log has dropped, to add to the Controller's.
	DroppedLogLines func() uint64
}

// usagePatience keeps an HAProxy that hangs from failing the whole scrape.
const usagePatience = 3 * time.Second

// NewCollector returns the collector of a Controller's metrics, whose names begin with "lbctl_".
// It is an unchecked collector, so register it once: it cannot be unregistered.
// To put several in one registry, tell them apart with [prometheus.WrapRegistererWith].
func NewCollector(controller *lb.Controller, options Options) prometheus.Collector {
	if options.Status == nil {
		options.Status = controller.Status
	}
	return collector{controller: controller, options: options}
}

type collector struct {
	controller *lb.Controller
	options    Options
}

func (collector) Describe(chan<- *prometheus.Desc) {}

// An output makes the functions that send one metric's samples.
type output chan<- prometheus.Metric

func (o output) metric(kind prometheus.ValueType, name, help string, labels ...string) func(float64, ...string) {
	description := prometheus.NewDesc("lbctl_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		o <- prometheus.MustNewConstMetric(description, kind, value, labels...)
	}
}

func (o output) gauge(name, help string, labels ...string) func(float64, ...string) {
	return o.metric(prometheus.GaugeValue, name, help, labels...)
}

func (o output) counter(name, help string, labels ...string) func(float64, ...string) {
	return o.metric(prometheus.CounterValue, name, help, labels...)
}

func (o output) histogram(name, help string, labels ...string) func(lb.Histogram, ...string) {
	description := prometheus.NewDesc("lbctl_"+name, help, labels, nil)
	return func(h lb.Histogram, labels ...string) {
		buckets := make(map[float64]uint64, len(h.AtMost))
		for bound, n := range h.AtMost {
			buckets[bound.Seconds()] = n
		}
		o <- prometheus.MustNewConstHistogram(description, h.Count, h.Sum.Seconds(), buckets, labels...)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	status := c.options.Status()
	o := output(out)
	o.haproxy(status)
	o.endpoints(status.Services)
	o.problems(status.Problems)
	o.sources(status.Sources)
	o.certificates(status)
	stats := c.controller.Stats()
	if c.options.DroppedLogLines != nil {
		stats.DroppedLogLines += c.options.DroppedLogLines()
	}
	o.stats(stats)
	dropped := o.counter("log_dropped_lines_total", "Lines of the log that were dropped, since its reader was behind or gone.")
	dropped(float64(stats.DroppedLogLines))
	ctx, cancel := context.WithTimeout(context.Background(), usagePatience)
	defer cancel()
	if usage, err := c.controller.Usage(ctx); err == nil {
		o.usage(usage)
	}
}

func (o output) usage(usage lb.Usage) {
	requests := o.counter("service_requests_total", "Requests that have ended or, for TCP, connections.", "service")
	failed := o.counter("service_errors_total", "Requests that got a 5xx or, for TCP, connections that failed.", "service")
	latency := o.gauge("service_response_seconds", "The average time to a response, over the last minute.", "service")
	waiting := o.gauge("service_waiting_requests", "Requests that wait for an endpoint, or for room on one.", "service")
	durations := o.histogram("service_duration_seconds", "The time until a response's headers, or until the failure.", "service")
	for _, name := range slices.Sorted(maps.Keys(usage.Services)) {
		s := usage.Services[name]
		requests(float64(s.Requests), name)
		failed(float64(s.Errors), name)
		waiting(float64(s.Waiting), name)
		if s.ResponseTime > 0 {
			latency(s.ResponseTime.Seconds(), name)
		}
		if s.Durations != nil {
			durations(*s.Durations, name)
		}
	}
}

func (o output) haproxy(status lb.Status) {
	ready := o.gauge("ready", "Whether HAProxy is confirmed to be serving.")
	oldWorkers := o.gauge("old_workers", "Workers that reloads have left finishing their connections.")
	reloadPending := o.gauge("reload_pending", "Whether a reload is needed or owed.")
	ready(oneIf(status.Ready))
	oldWorkers(float64(status.HAProxy.OldWorkers))
	reloadPending(oneIf(status.HAProxy.PendingReload != ""))
}

func (o output) endpoints(services []lb.ServiceStatus) {
	endpoints := o.gauge("endpoints", "Endpoints, by service and state.", "service", "state")
	// The samples go out in order, which spares the registry most of its sorting.
	states := []lb.State{lb.Down, lb.Drained, lb.Draining, lb.Held, lb.Serving, lb.Standby, lb.Starting, lb.Stopped}
	counts := map[lb.State]float64{}
	for _, service := range services {
		clear(counts)
		for i := range service.Endpoints {
			counts[service.Endpoints[i].State]++
		}
		for _, state := range states {
			if state != lb.Standby || counts[state] > 0 { // few services can have any
				endpoints(counts[state], service.Name, string(state))
			}
		}
	}
}

func (o output) problems(present []lb.Problem) {
	problems := o.gauge("problems", "Present problems, by kind.", "kind")
	kinds := map[lb.ProblemKind]float64{
		lb.ProblemServiceUnserved:    0,
		lb.ProblemNodeUnreachable:    0,
		lb.ProblemAddressConflict:    0,
		lb.ProblemOwnerConflict:      0,
		lb.ProblemFlapping:           0,
		lb.ProblemSourceFailing:      0,
		lb.ProblemRejected:           0,
		lb.ProblemCertificateInvalid: 0,
		lb.ProblemReloadFailed:       0,
		lb.ProblemHAProxyUnreachable: 0,
		lb.ProblemStorageFailing:     0,
		lb.ProblemConnectionsCut:     0,
		lb.ProblemWorkerFrozen:       0,
		lb.ProblemDescriptorsLow:     0,
		lb.ProblemConfigUnloadable:   0,
		lb.ProblemHAProxyOutdated:    0,
		lb.ProblemStalled:            0,
		lb.ProblemLogFailing:         0,
		lb.ProblemACMEFailing:        0,
	}
	for _, p := range present {
		kinds[p.Kind]++
	}
	for kind, n := range kinds {
		problems(n, string(kind))
	}
}

func (o output) sources(sources []lb.SourceStatus) {
	up := o.gauge("source_up", "Whether a source has synced, and is not failing.", "source")
	synced := o.gauge("source_last_sync_timestamp_seconds", "When a source last reported.", "source")
	for _, s := range sources {
		up(oneIf(s.Error == "" && !s.LastSync.IsZero()), s.Name)
		if !s.LastSync.IsZero() {
			synced(float64(s.LastSync.Unix()), s.Name)
		}
	}
}

func (o output) certificates(status lb.Status) {
	expiry := o.gauge("certificate_expiry_timestamp_seconds", "When a certificate that is in force expires.",
		"name", "owner", "listener")
	for _, c := range status.Certificates {
		expiry(float64(c.Expires.Unix()), c.Name, c.Owner, c.Listener)
	}
}

func (o output) stats(stats lb.Stats) {
	reloads := o.counter("reloads_total", "Reloads, by reason.", "reason")
	drains := o.counter("drains_total", "Drains that have ended, by outcome.", "outcome")
	for reason, n := range stats.Reloads {
		reloads(float64(n), reason)
	}
	for outcome, n := range stats.Drains {
		drains(float64(n), string(outcome))
	}
	repairs := o.counter("drift_repairs_total", "Corrections that the audit has made to HAProxy's live state.")
	repairs(float64(stats.Repairs))
	applied := o.histogram("apply_duration_seconds", "Time from a change until HAProxy is confirmed to have it.")
	applied(stats.Applied)
}
