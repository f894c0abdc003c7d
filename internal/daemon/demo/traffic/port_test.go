package traffic_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

func TestAPortIsFreeThoughAChildHoldsItsDescriptor(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	inherited, err := listener.File()
	require.NoError(t, err)
	defer func() { _ = inherited.Close() }()

	traffic.FreePort(listener)
	again, err := new(net.ListenConfig).Listen(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	traffic.FreePort(again)
}
