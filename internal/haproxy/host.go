package haproxy

import (
	"context"
	"net/netip"

	"github.com/lbctl/lbctl/render"
)

// Host is an HAProxy with its files: a [Process] of our own, an [Attached] one, or one in memory.
// Exchange may run beside anything, and Install beside all but Check; other calls come one at a time.
type Host interface {
	// Exchange sends lines and returns one reply for each. After an error, any of them may have run.
	Exchange(ctx context.Context, to Target, lines ...string) ([]string, error)
	// Pin keeps the current worker from exiting.
	Pin(ctx context.Context) (Pin, error)

	// Guest reads the user's own config, if it has changed. It returns nil if there is none.
	Guest(ctx context.Context) *render.Guest
	// TestBind reports whether HAProxy could listen on an address, beside those that it
	// holds. If it could not, a reload would stop all its ports for two seconds.
	TestBind(address netip.AddrPort, held []netip.AddrPort) error
	// Check reports whether HAProxy accepts files, leaving the installed ones in force.
	Check(ctx context.Context, files render.Files) error
	// Install puts files where the next start or reload will find them.
	Install(files render.Files) error

	// Running reports whether there is a process, responsive or not.
	Running() bool
	// Start launches a process on the installed files, and does not wait for it.
	Start() error
	// Alerts returns the errors that the process has logged since the last call.
	Alerts() string
	// Retire ends an old worker, with its connections.
	Retire(ctx context.Context, pid int) error
	// Stop asks the process to exit: at once, or when its connections have ended.
	Stop(now bool) error
}
