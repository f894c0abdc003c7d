package daemon

import (
	"context"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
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

// takeWatchdogLimit returns the unit's WatchdogSec, or 0, and takes it out of the environment too.
func takeWatchdogLimit() time.Duration {
	microseconds, _ := strconv.Atoi(os.Getenv("WATCHDOG_USEC"))
	pid := os.Getenv("WATCHDOG_PID")
	_ = os.Unsetenv("WATCHDOG_USEC")
	_ = os.Unsetenv("WATCHDOG_PID")
	if pid != "" && pid != strconv.Itoa(os.Getpid()) {
		return 0
	}
	return time.Duration(microseconds) * time.Microsecond
}

// feedWatchdog tells systemd that all is well, for as long as the loop turns and until ctx ends.
func feedWatchdog(ctx context.Context, limit time.Duration, alive func() bool, notify func(string)) {
	for limit > 0 && wake.Pause(ctx, limit/3) {
		if alive() {
			notify("WATCHDOG=1")
		}
	}
}
