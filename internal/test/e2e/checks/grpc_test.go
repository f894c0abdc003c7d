// These tests are of the health checks that speak a protocol, on the real servers.
package checks_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// quickly gives a check a short interval, and a timeout that suits a busy machine.
func quickly(h lb.Health) lb.Health {
	h.Interval, h.Timeout = 100*time.Millisecond, 10*time.Second
	return h
}

// startGRPC starts a server that has the health service, unless that is nil.
func startGRPC(t *testing.T, id string, service *health.Server, options ...grpc.ServerOption) lb.Endpoint {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
	require.NoError(t, err)
	server := grpc.NewServer(options...)
	if service != nil {
		grpc_health_v1.RegisterHealthServer(server, service)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return lb.Endpoint{ID: id, Address: listener.Addr().String()}
}

// awaitFailure waits until "why" says that an endpoint's check fails with some words.
func awaitFailure(b *testbed.Balancer, name, words string) {
	b.T.Helper()
	assert.EventuallyWithT(b.T, func(c *assert.CollectT) {
		found, err := b.Explain(b.T.Context(), name)
		require.NoError(c, err)
		assert.Contains(c, fmt.Sprint(found[0].Steps), words)
		assert.NotEqual(c, lb.Serving, b.Endpoint(name).State)
	}, testbed.Patience, 10*time.Millisecond)
}

func TestAGRPCCheckAsksTheHealthService(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"the whole server", "one service", "over TLS"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rpc := lb.Service{Name: "rpc", Protocol: lb.GRPC, Routes: []lb.Route{{}}, Health: quickly(lb.Health{Type: lb.HealthGRPC})}
			var options []grpc.ServerOption
			switch name {
			case "one service":
				rpc.Health.Service = "shop.Cart"
			case "over TLS":
				options = append(options, grpc.Creds(credentials.NewTLS(testbed.NewCert(t, "rpc", "rpc.test").Server(t))))
				rpc.TLS = &lb.EndpointTLS{Insecure: true}
			}
			state := health.NewServer()
			state.SetServingStatus(rpc.Health.Service, grpc_health_v1.HealthCheckResponse_SERVING)
			rpc.Endpoints = []lb.Endpoint{startGRPC(t, "declared", state, options...), startGRPC(t, "without", nil, options...)}
			b := testbed.Serve(t, rpc)
			b.Send(lb.Event{Type: lb.Add, Service: "rpc", ID: "added", Address: startGRPC(t, "", state, options...).Address})
			b.Await(lb.Serving, "rpc/declared", "rpc/added")
			awaitFailure(b, "rpc/without", "does not say SERVING")

			state.SetServingStatus(rpc.Health.Service, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
			b.Await(lb.Down, "rpc/declared", "rpc/added")
			awaitFailure(b, "rpc/added", "does not say SERVING")
		})
	}
}
