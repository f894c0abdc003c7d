package port_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/port"
)

func TestAPortIsFreeThoughAChildHoldsItsDescriptor(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	inherited, err := listener.File()
	require.NoError(t, err)
	defer func() { _ = inherited.Close() }()

	port.Free(listener)
	again, err := new(net.ListenConfig).Listen(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	port.Free(again)
}
