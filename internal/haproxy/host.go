package haproxy

import (
	"context"
	"net/netip"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Host is an HAProxy with its files: a [Process] of our own, an [Attached] one, or one in memory.
// Exchange, Sift, Install and Park may run beside anything; other calls come one at a time.
type Host interface {
	// Exchange sends lines and returns one reply for each. After an error, any of them may have run.
	Exchange(ctx context.Context, to Target, lines ...string) ([]string, error)
	// Sift is Exchange with the current worker. The replies that the sieve does not want are empty.
	Sift(ctx context.Context, keep Sieve, lines ...string) ([]string, error)
	// Pin keeps the current worker from exiting.
	Pin(ctx context.Context) (Pin, error)

	// Folder returns the one that has the files.
	Folder() string
	// BaseConfig reads the user's own config, if it has changed. It returns nil if there is none.
	BaseConfig(ctx context.Context) *worker.BaseConfig
	// BaseVersion changes when that config does, and Existing returns one of its backends. Both are as of the last BaseConfig.
	BaseVersion() string
	Existing(backend string) Existing
	// TestBind reports whether HAProxy could listen on an address, beside those that it
	// holds. If it could not, a reload would stop all its ports for two seconds.
	TestBind(address netip.AddrPort, ours []netip.AddrPort) error
	// Check reports whether HAProxy accepts files, leaving the installed ones in force.
	Check(ctx context.Context, files render.Files) error
	// Install puts files where the next start or reload will find them.
	Install(files render.Files) error

	// OfferParking comes before a reload, and WithdrawParking after it. Between them, Park has the
	// next worker park its requests until [Client.Unpark]. It reports false if that is too late.
	// Out names the servers, as BACKEND/SERVER, that the worker must take out if no release comes.
	OfferParking()
	Park(out []string) bool
	WithdrawParking()

	// Probe returns once a process has answered, or cannot be reached. It has no timeout, and may run beside anything.
	Probe(ctx context.Context, to Target)
	// Inspect returns what the kernel shows of a process, and may run beside anything.
	Inspect(pid int) Activity
	// Kill ends processes that take no other signal.
	Kill(pids ...int) error
	// DescriptorLimit returns how many files a master's next worker may open, or 0 if that is not known.
	DescriptorLimit(master int) int

	// Running reports whether there is a process, responsive or not.
	Running() bool
	// Installed reports whether there are files to start on.
	Installed() bool
	// Orphans returns the masters that an earlier Start left behind, and whose folder has been deleted since.
	Orphans() []int
	// Start launches a process on the installed files, and does not wait for it. That takes the ports over from any orphans.
	Start() error
	// CopyAccessLog sees to it that what the process logs is added to a file, and reports why it cannot be.
	CopyAccessLog(path string) error
	// Alerts returns the errors that the process has logged since the last call.
	Alerts() string
	// Retire ends an old worker, with its connections.
	Retire(ctx context.Context, pid int) error
	// Stop asks the process to exit: at once, or when its connections have ended.
	Stop(now bool) error
}
