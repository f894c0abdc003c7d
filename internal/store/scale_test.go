package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// BenchmarkScale reports the cost of ten times the size as a multiple of the cost of one. Linear is 10.
func BenchmarkScale(b *testing.B) {
	for name, work := range map[string]func(*testing.B, *lb.Controller, int){
		"address holds":      holdEachAddress,
		"a hold to a call":   holdEachNode,
		"one route's claims": claimOneRoute,
		"splits":             splitEachRoute,
	} {
		b.Run(name, func(b *testing.B) {
			var took [2]time.Duration
			for b.Loop() {
				for i, size := range []int{1000, 10_000} {
					c, err := lb.NewOn(store.Options{InMemory: true}, lb.Config{StateDir: "/run/lbctl", Listeners: []lb.Listener{{Name: "web", Bind: "80"}}})
					require.NoError(b, err)
					began := time.Now()
					work(b, c, size)
					c.Status()
					lb.StoreOf(c).View().CompileAll(nil)
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "times")
		})
	}
}

func holdEachAddress(b *testing.B, c *lb.Controller, size int) {
	shop := lb.Service{Name: "shop"}
	var holds []lb.Event
	for i := range size {
		ip := fmt.Sprintf("127.1.%d.%d", i/250, 1+i%250)
		shop.Endpoints = append(shop.Endpoints, lb.Endpoint{ID: fmt.Sprint("e", i), Address: ip + ":80"})
		holds = append(holds, lb.Event{Type: lb.Hold, Address: ip})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.NoError(b, err)
	_, err = c.ApplyContext(b.Context(), holds...)
	require.NoError(b, err)
}

func holdEachNode(b *testing.B, c *lb.Controller, size int) {
	var services []lb.Service
	for i := range size {
		e := lb.Endpoint{ID: "a", Address: "127.0.0.1:80", Node: fmt.Sprint("n", i)}
		services = append(services, lb.Service{Name: fmt.Sprint("s", i), Endpoints: []lb.Endpoint{e}})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), lb.Snapshot{Services: services})
	require.NoError(b, err)
	for _, s := range services {
		_, err := c.ApplyContext(b.Context(), lb.Event{Type: lb.Hold, Node: s.Endpoints[0].Node})
		require.NoError(b, err)
		lb.StoreOf(c).ForgetChanges()
	}
}

func claimOneRoute(b *testing.B, c *lb.Controller, size int) {
	var services []lb.Service
	for i := range size {
		services = append(services, lb.Service{Name: fmt.Sprint("s", i), Routes: []lb.Route{{Host: "shop.test"}}})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), lb.Snapshot{Services: services})
	require.NoError(b, err)
}

func splitEachRoute(b *testing.B, c *lb.Controller, size int) {
	var services []lb.Service
	for i := range size {
		name := fmt.Sprint("s", i)
		next := fmt.Sprint("s", (i+1)%size)
		split := []lb.Share{{Service: name, Weight: 9}, {Service: next, Weight: 1}}
		services = append(services, lb.Service{Name: name, Routes: []lb.Route{{Host: name + ".test", Split: split}}})
	}
	_, err := c.Owner("team").ReplaceContext(b.Context(), lb.Snapshot{Services: services})
	require.NoError(b, err)
}
