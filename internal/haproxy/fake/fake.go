// Package fake is an HAProxy in memory. It loads rendered files and answers
// socket commands in HAProxy's own words, so all of lbctl runs against it. A
// test holds it to each real version by giving both the same commands.
package fake

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// BadKeyword makes a config invalid, as any unknown keyword would.
const BadKeyword = "no-such-keyword"

var errRefused = errors.New("connection refused")

// HAProxy implements [haproxy.Host]. Once its fields are set, it is safe for concurrent use.
type HAProxy struct {
	// Version is the branch, such as "3.2", whose master it imitates.
	Version string
	// NoLua imitates a build without it.
	NoLua bool
	// FirstCheck is how long a new server waits for its first health check.
	FirstCheck time.Duration
	// CheckTime says how long a health check of an address takes. Nil means no time.
	CheckTime func(netip.AddrPort) time.Duration
	// LoadTime is how long it takes to load a config, FileTime to install one, and ConfigCheckTime to check one.
	LoadTime, FileTime, ConfigCheckTime time.Duration

	dir string
	// passes tells whether a health check of an address would pass.
	passes func(netip.AddrPort) bool

	mu        sync.Mutex
	installed render.Files
	workers   []*process // newest first
	loading   *process
	master    int // 0 if it is not running
	lastPID   int
	attempts  int
	failed    bool
	counts    Counts
	faults    Faults
	// failNext is how many of the coming reloads fail, and taken holds the addresses that others listen on.
	failNext int
	taken    map[netip.AddrPort]bool
	// frozen has what the kernel shows of each process that does not answer.
	frozen map[int]haproxy.Activity
	// installing counts the installs that are under way.
	installing int
	// parkFile is whichever of the files for parking exists, or "".
	parkFile string
}

// Counts says what has been done to an HAProxy.
type Counts struct {
	// Loads counts the workers that were started, and Changes the commands that were not just reads.
	Loads, Changes int
}

// Faults counts what a controller should never have let happen.
type Faults struct {
	// Stalls counts the reloads that closed every port, trying for one that is taken.
	Stalls int
	// Overlaps counts the installs that began during another.
	Overlaps int
	// Revivals counts the servers that a worker had down, and its successor up.
	Revivals int
}

// New returns an HAProxy that is not running, whose files are said to be in dir.
func New(dir string, passes func(netip.AddrPort) bool) *HAProxy {
	return &HAProxy{
		Version:    "2.6",
		FirstCheck: 100 * time.Millisecond,
		dir:        dir,
		passes:     passes,
		lastPID:    100,
		taken:      map[netip.AddrPort]bool{},
		frozen:     map[int]haproxy.Activity{},
	}
}

// lock brings it up to the present. The caller must call the result to unlock it.
func (h *HAProxy) lock() (unlock func()) {
	h.mu.Lock()
	h.advance(time.Now())
	return h.mu.Unlock
}

// Folder implements [haproxy.Host].
func (h *HAProxy) Folder() string { return h.dir }

// CopyAccessLog implements [haproxy.Host].
func (*HAProxy) CopyAccessLog(string) error { return nil }

// BaseConfig implements [haproxy.Host].
func (*HAProxy) BaseConfig(context.Context) *worker.BaseConfig { return nil }

// BaseVersion implements [haproxy.Host].
func (*HAProxy) BaseVersion() string { return "" }

// Existing implements [haproxy.Host].
func (*HAProxy) Existing(string) haproxy.Existing { return haproxy.Existing{} }

// Alerts implements [haproxy.Host].
func (*HAProxy) Alerts() string { return "" }

// Orphans implements [haproxy.Host].
func (*HAProxy) Orphans() []int { return nil }

// DescriptorLimit implements [haproxy.Host].
func (*HAProxy) DescriptorLimit(int) int { return 0 }

// Installed implements [haproxy.Host].
func (h *HAProxy) Installed() bool {
	defer h.lock()()
	return h.installed.Config != nil
}

// TestBind implements [haproxy.Host].
func (h *HAProxy) TestBind(address netip.AddrPort, held []netip.AddrPort) error {
	defer h.lock()()
	ours := len(h.workers) > 0 && slices.Contains(h.workers[0].binds, address)
	if (h.taken[address] || ours) && !slices.Contains(held, address) {
		return fmt.Errorf("cannot bind socket (Address already in use) for [%s]", address)
	}
	return nil
}

// Check implements [haproxy.Host].
func (h *HAProxy) Check(_ context.Context, files render.Files) error {
	time.Sleep(h.ConfigCheckTime)
	before, _, bad := strings.Cut(string(files.Config), BadKeyword)
	if !bad {
		return nil
	}
	line := 1 + strings.Count(before, "\n")
	alert := fmt.Sprintf("[ALERT] : parsing [%s:%d] : unknown keyword '%s'", render.ConfigFile, line, BadKeyword)
	return haproxy.Blame(files.Config, render.ConfigFile, alert)
}

// Install implements [haproxy.Host].
func (h *HAProxy) Install(files render.Files) error {
	unlock := h.lock()
	h.faults.Overlaps += h.installing
	h.installing++
	unlock()
	time.Sleep(h.FileTime)
	defer h.lock()()
	h.installing--
	h.installed = files
	return nil
}

// Running implements [haproxy.Host].
func (h *HAProxy) Running() bool {
	defer h.lock()()
	return h.master != 0
}

// Start implements [haproxy.Host].
func (h *HAProxy) Start() error {
	defer h.lock()()
	h.lastPID++
	h.master = h.lastPID
	h.attempts = 0
	h.failed = false
	h.beginLoad(false)
	return nil
}

// Stop implements [haproxy.Host]. It is also a crash.
func (h *HAProxy) Stop(bool) error {
	defer h.lock()()
	h.master = 0
	h.workers = nil
	h.loading = nil
	return nil
}

// Retire implements [haproxy.Host].
func (h *HAProxy) Retire(_ context.Context, pid int) error {
	defer h.lock()()
	h.workers = slices.DeleteFunc(h.workers, func(w *process) bool { return w.pid == pid })
	return nil
}

// Pin implements [haproxy.Host].
func (h *HAProxy) Pin(context.Context) (haproxy.Pin, error) {
	defer h.lock()()
	if len(h.workers) == 0 {
		return haproxy.Pin{}, errRefused
	}
	w := h.workers[0]
	w.pins++
	return haproxy.Pin{PID: w.pid, Release: func() {
		defer h.lock()()
		w.pins--
	}}, nil
}

// Exchange implements [haproxy.Host].
func (h *HAProxy) Exchange(ctx context.Context, to haproxy.Target, lines ...string) ([]string, error) {
	if err := h.awaitThaw(ctx, to); err != nil {
		return nil, err
	}
	if to == haproxy.Master && slices.Equal(lines, []string{"reload"}) {
		return h.reload()
	}
	defer h.lock()()
	reachable := h.masterAnswers()
	if to == haproxy.Current {
		reachable = len(h.workers) > 0
	}
	if !reachable {
		return nil, errRefused
	}
	i := slices.IndexFunc(h.workers, func(w *process) bool { return to == haproxy.Current || w.pid == int(to) })
	if i < 0 && to != haproxy.Master {
		return nil, haproxy.ErrGone
	}
	replies := make([]string, len(lines))
	for n, line := range lines {
		if !strings.HasPrefix(line, "show ") && !strings.HasPrefix(line, "get ") {
			h.counts.Changes++
		}
		if to != haproxy.Master {
			replies[n] = strings.TrimSpace(h.workers[i].command(line))
		} else if line == "show proc" {
			replies[n] = h.showProcesses()
		}
	}
	return replies, nil
}

// Sift implements [haproxy.Host].
func (h *HAProxy) Sift(ctx context.Context, keep haproxy.Sieve, lines ...string) ([]string, error) {
	replies, err := h.Exchange(ctx, haproxy.Current, lines...)
	for i, reply := range replies {
		if !keep(i, []byte(reply)) {
			replies[i] = ""
		}
	}
	return replies, err
}
