package routing_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// onEachEndpoint runs a check on an endpoint of the config, and on one that has come by the socket.
// Each answers with a name for the connection that the request came on. A port would not do, since ports come again.
func onEachEndpoint(t *testing.T, check func(t *testing.T, b *testbed.Balancer)) {
	for _, how := range []string{"loaded", "added"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			var connections sync.Map
			shop := testbed.Shop()
			shop.Endpoints = append(shop.Endpoints, testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				connection := r.Context().Value(http.LocalAddrContextKey)
				connections.Store(connection, true) // so that no later one has its place in memory
				_, _ = fmt.Fprintf(w, "%p", connection)
			}))
			config := lb.Config{Snippets: lb.Snippets{Global: "nbthread 1"}}
			if how == "loaded" {
				config.Services = []lb.Service{shop}
			}
			b := testbed.Run(t, config)
			if how == "added" {
				b.Put("team", shop)
			}
			require.Zero(t, b.Status().HAProxy.Reloads)
			check(t, b)
		})
	}
}

func TestAClientsRequestsShareAConnectionToTheEndpoint(t *testing.T) {
	t.Parallel()
	onEachEndpoint(t, func(t *testing.T, b *testbed.Balancer) {
		client := traffic.Conn{Address: b.Address}
		defer client.Close()
		var used set.Set[string]
		for range 50 {
			response, err := client.Do(traffic.Request{})
			require.NoError(t, err)
			used.Add(response.Body)
		}
		assert.Less(t, len(used), 5)
	})
}

// The endpoint may be closing a connection that is kept, so only a request that can be sent again may take one.
func TestOfNewClientsOnlyAGetTakesAKeptConnection(t *testing.T) {
	t.Parallel()
	onEachEndpoint(t, func(t *testing.T, b *testbed.Balancer) {
		var used set.Set[string]
		for range 50 {
			used.Add(b.Reply("x/"))
		}
		if testbed.Branch(t) >= "3.0" {
			assert.Less(t, len(used), 5)
		}
		chunked := testbed.Call{Line: "GET x/", Header: []string{"Transfer-Encoding: chunked"}, Body: "1\r\nx\r\n0\r\n\r\n"}
		for range 10 {
			for _, c := range []testbed.Call{{Line: "POST x/"}, testbed.WithBody("POST x/", 10), testbed.WithBody("GET x/", 100_000), chunked} {
				assert.True(t, used.Add(c.To(b).Body), "%s %v has taken a kept connection", c.Line, c.Header)
			}
		}
	})
}
