package lb

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkScale reports the cost of ten times the size as a multiple of the cost of one. Linear is 10.
func BenchmarkScale(b *testing.B) {
	for name, work := range map[string]func(*testing.B, *Controller, int){
		"address holds":      holdEachAddress,
		"a hold to a call":   holdEachNode,
		"one route's claims": claimOneRoute,
		"splits":             splitEachRoute,
	} {
		b.Run(name, func(b *testing.B) {
			var took [2]time.Duration
			for b.Loop() {
				for i, size := range []int{1000, 10_000} {
					c, err := newOn(nil, Config{StateDir: "/run/lbctl", Listeners: []Listener{{Name: "web", Bind: "80"}}})
					require.NoError(b, err)
					began := time.Now()
					work(b, c, size)
					c.Status()
					c.store.view().compileAll(nil)
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "times")
		})
	}
}

func holdEachAddress(b *testing.B, c *Controller, size int) {
	shop := Service{Name: "shop"}
	var holds []Event
	for i := range size {
		ip := fmt.Sprintf("127.1.%d.%d", i/250, 1+i%250)
		shop.Endpoints = append(shop.Endpoints, Endpoint{ID: fmt.Sprint("e", i), Address: ip + ":80"})
		holds = append(holds, Event{Type: Hold, Address: ip})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), Snapshot{Services: []Service{shop}})
	require.NoError(b, err)
	_, err = c.ApplyContext(b.Context(), holds...)
	require.NoError(b, err)
}

func holdEachNode(b *testing.B, c *Controller, size int) {
	var services []Service
	for i := range size {
		e := Endpoint{ID: "a", Address: "127.0.0.1:80", Node: fmt.Sprint("n", i)}
		services = append(services, Service{Name: fmt.Sprint("s", i), Endpoints: []Endpoint{e}})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), Snapshot{Services: services})
	require.NoError(b, err)
	for _, s := range services {
		_, err := c.ApplyContext(b.Context(), Event{Type: Hold, Node: s.Endpoints[0].Node})
		require.NoError(b, err)
		c.store.take() // as the loop would
		c.store.unseen = nil
	}
}

func claimOneRoute(b *testing.B, c *Controller, size int) {
	var services []Service
	for i := range size {
		services = append(services, Service{Name: fmt.Sprint("s", i), Routes: []Route{{Host: "shop.test"}}})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), Snapshot{Services: services})
	require.NoError(b, err)
}

func splitEachRoute(b *testing.B, c *Controller, size int) {
	var services []Service
	for i := range size {
		name := fmt.Sprint("s", i)
		next := fmt.Sprint("s", (i+1)%size)
		split := []Share{{Service: name, Weight: 9}, {Service: next, Weight: 1}}
		services = append(services, Service{Name: name, Routes: []Route{{Host: name + ".test", Split: split}}})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), Snapshot{Services: services})
	require.NoError(b, err)
}
