package daemon

import (
	"context"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/lbctl/lbctl/internal/wake"
)

// notify tells systemd of a state, if lbctl runs as a unit of Type=notify.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }

// feedWatchdog tells systemd that all is well, if the unit has a WatchdogSec, for as long as the loop turns and until ctx ends.
func feedWatchdog(ctx context.Context, alive func() bool) {
	limit, _ := systemd.SdWatchdogEnabled(false)
	for limit > 0 && wake.Pause(ctx, limit/3) {
		if alive() {
			notify(systemd.SdNotifyWatchdog)
		}
	}
}
