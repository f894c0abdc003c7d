package metrics_test

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
	"github.com/lbctl/lbctl/metrics"
)

func TestTwoControllersShareARegistry(t *testing.T) {
	registry := prometheus.NewRegistry()
	for name, size := range map[string]int{"inner": 1, "outer": 2} {
		shop := lb.Service{Name: "shop", Routes: []lb.Route{{}}}
		for i := range size {
			shop.Endpoints = append(shop.Endpoints, lb.Endpoint{ID: fmt.Sprint(i), Address: fmt.Sprint("127.0.0.1:", i+1)})
		}
		b := lbtest.New(t, lb.Config{Services: []lb.Service{shop}})
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"balancer": name}, registry)
		labelled.MustRegister(metrics.NewCollector(b.Controller, metrics.Options{}))
	}

	families, err := registry.Gather()
	require.NoError(t, err)
	endpoints := map[string]float64{}
	for _, family := range families {
		for _, sample := range family.GetMetric() {
			if family.GetName() == "lbctl_endpoints" {
				endpoints[sample.GetLabel()[0].GetValue()] += sample.GetGauge().GetValue()
			}
		}
	}
	assert.Equal(t, map[string]float64{"inner": 1, "outer": 2}, endpoints)
}
