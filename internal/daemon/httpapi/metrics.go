package httpapi

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/metrics"
)

// metricsHandler serves the metrics of the Controller, of its fleet, and of the process.
func (a *API) metricsHandler() http.Handler {
	options := metrics.Options{Status: func() lb.Status { return a.Status().Status }}
	if a.Daemon != nil {
		options.DroppedLogLines = a.Daemon.DroppedLines
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(a.Controller, options),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "lbctl"}),
	)
	if a.Fleet != nil {
		registry.MustRegister(memberCollector(a.Fleet))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4})
}

func memberCollector(member *fleet.Member) prometheus.CollectorFunc {
	labels := []string{"member"}
	up := prometheus.NewDesc("lbctl_member_up", "Whether a member of the fleet can be heard.", labels, nil)
	behind := prometheus.NewDesc("lbctl_member_behind_changes", "Changes that a member has yet to apply.", labels, nil)
	return func(out chan<- prometheus.Metric) {
		for _, m := range member.Status().Members {
			heard := 0.0
			if m.Live {
				heard = 1
			}
			out <- prometheus.MustNewConstMetric(up, prometheus.GaugeValue, heard, m.Name)
			out <- prometheus.MustNewConstMetric(behind, prometheus.GaugeValue, float64(m.Behind), m.Name)
		}
	}
}
