package daemon

import (
	"net"
	"os"
)

// newNotifier returns a function that tells systemd of a state, if lbctl runs as a unit of Type=notify.
// It takes the socket out of the environment, so that HAProxy cannot speak for us.
func newNotifier() func(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	_ = os.Unsetenv("NOTIFY_SOCKET")
	return func(state string) {
		if socket == "" {
			return
		}
		if conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Net: "unixgram", Name: socket}); err == nil {
			_, _ = conn.Write([]byte(state))
			_ = conn.Close()
		}
	}
}
