// Package fake is an HAProxy in memory. It loads rendered files and answers
// socket commands in HAProxy's own words, so all of lbctl runs against it. A
// test holds it to the real one by giving both the same commands.
package fake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// BadKeyword makes a config invalid, as any unknown keyword would.
const BadKeyword = "no-such-keyword"

// HAProxy implements [haproxy.Host]. It is safe for concurrent use.
type HAProxy struct {
	// FirstCheck is how long a new server waits for its first health check.
	FirstCheck time.Duration

	dir string
	// passes tells whether a health check of an address would pass.
	passes func(netip.AddrPort) bool

	mu        sync.Mutex
	installed render.Files
	workers   []*worker // newest first; none if it is not running
	master    int
	lastPID   int
	attempts  int
	failed    bool
	counts    Counts
	// failNext is how many of the coming reloads fail.
	failNext int
}

// Counts says what has been done to an HAProxy.
type Counts struct {
	// Loads counts the workers that were started, and Changes the commands that were not just reads.
	Loads, Changes int
}

// New returns an HAProxy that is not running, whose files are said to be in dir.
func New(dir string, passes func(netip.AddrPort) bool) *HAProxy {
	return &HAProxy{FirstCheck: 100 * time.Millisecond, dir: dir, passes: passes, lastPID: 100}
}

// Guest implements [haproxy.Host].
func (*HAProxy) Guest(context.Context) *render.Guest { return nil }

// TestBind implements [haproxy.Host].
func (*HAProxy) TestBind(netip.AddrPort) error { return nil }

// Alerts implements [haproxy.Host].
func (*HAProxy) Alerts() string { return "" }

// Check implements [haproxy.Host].
func (*HAProxy) Check(_ context.Context, files render.Files) error {
	before, _, bad := strings.Cut(string(files.Config), BadKeyword)
	if !bad {
		return nil
	}
	alert := fmt.Sprintf("[ALERT] : parsing [%s:%d] : unknown keyword '%s'", render.ConfigFile, 1+strings.Count(before, "\n"), BadKeyword)
	return haproxy.Blame(files.Config, render.ConfigFile, alert)
}

// Install implements [haproxy.Host].
func (h *HAProxy) Install(files render.Files) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.installed = files
	return nil
}

// Running implements [haproxy.Host].
func (h *HAProxy) Running() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.workers) > 0
}

// Start implements [haproxy.Host].
func (h *HAProxy) Start() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastPID++
	h.master, h.attempts, h.failed = h.lastPID, 0, false
	h.load()
	return nil
}

// Stop implements [haproxy.Host]. It is also a crash.
func (h *HAProxy) Stop(bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.workers = nil
	return nil
}

// Retire implements [haproxy.Host].
func (h *HAProxy) Retire(_ context.Context, pid int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.workers = slices.DeleteFunc(h.workers, func(w *worker) bool { return w.pid == pid })
	return nil
}

// FailReloads makes the next n reloads fail.
func (h *HAProxy) FailReloads(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failNext = n
}

// Counts returns what has been done to it so far.
func (h *HAProxy) Counts() Counts {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.counts
}

// Exchange implements [haproxy.Host].
func (h *HAProxy) Exchange(_ context.Context, to haproxy.Target, lines ...string) ([]string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.advance(); len(h.workers) == 0 {
		return nil, errors.New("connection refused")
	}
	i := slices.IndexFunc(h.workers, func(w *worker) bool { return to <= haproxy.Current || w.pid == int(to) })
	if i < 0 {
		return nil, haproxy.ErrGone
	}
	replies := make([]string, len(lines))
	for n, line := range lines {
		if !strings.HasPrefix(line, "show ") && !strings.HasPrefix(line, "get ") {
			h.counts.Changes++
		}
		if to == haproxy.Master {
			replies[n] = h.masterCommand(line)
		} else {
			replies[n] = strings.TrimSpace(h.workers[i].command(words(line)))
		}
	}
	return replies, nil
}

func (h *HAProxy) masterCommand(line string) string {
	switch line {
	case "reload":
		if h.attempts, h.failed = h.attempts+1, h.failNext > 0; h.failed {
			h.failNext--
		} else {
			h.load()
		}
	case "show proc":
		list := fmt.Sprintf("%d master %d [failed: %d] 0d 2.6-fake", h.master, h.attempts, map[bool]int{true: 1}[h.failed])
		for age, w := range h.workers {
			list += fmt.Sprintf("\n%d worker %d 0d 2.6-fake", w.pid, age)
		}
		return list
	}
	return ""
}

// advance runs the health checks that are due, and ends the old workers that have nothing open.
func (h *HAProxy) advance() {
	h.workers = slices.DeleteFunc(h.workers, func(w *worker) bool { return w.old && len(w.sessions) == 0 })
	if len(h.workers) == 0 {
		return
	}
	now := time.Now()
	for _, servers := range h.workers[0].backends {
		for _, s := range servers {
			for ; s.interval > 0 && !s.nextCheck.After(now); s.nextCheck = s.nextCheck.Add(s.interval) {
				if s.checking && s.admin != render.Maint {
					s.down = !h.passes(s.address)
				}
			}
		}
	}
}

// load starts a worker on the installed files.
func (h *HAProxy) load() {
	h.lastPID++
	h.counts.Loads++
	w := &worker{pid: h.lastPID, stamp: h.installed.Stamp, firstCheck: h.FirstCheck, backends: map[string]map[string]*server{}, maps: map[string][][2]string{}}
	var section string
	for line := range strings.Lines(string(h.installed.Config)) {
		switch f := strings.Fields(line); {
		case len(f) > 1 && f[0] == "backend":
			section, w.backends[f[1]] = f[1], map[string]*server{}
		case len(f) > 2 && f[0] == "server":
			s := w.newServer(f[2:])
			if s.checking = s.interval > 0; !slices.Contains(f, "disabled") {
				s.admin, s.down = render.Ready, false
			}
			w.backends[section][f[1]] = s
		}
	}
	for _, file := range h.installed.Support {
		name := path.Join(h.dir, file.Name)
		if strings.HasSuffix(name, ".map") {
			w.maps[name] = [][2]string{}
		}
		for line := range strings.Lines(string(file.Data)) {
			if f := strings.Fields(line); w.maps[name] != nil {
				w.maps[name] = append(w.maps[name], [2]string{f[0], f[1]})
			} else if len(f) > 5 && w.backends[f[1]][f[3]] != nil { // the server state file
				w.backends[f[1]][f[3]].down = f[5] == "0"
			}
		}
	}
	for _, old := range h.workers {
		old.old = true
	}
	h.workers = slices.Insert(h.workers, 0, w)
}

// CheckNow makes every health check due.
func (h *HAProxy) CheckNow() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.workers {
		for _, servers := range w.backends {
			for _, s := range servers {
				s.nextCheck = time.Now()
			}
		}
	}
}

// Serving returns, in order, the address of each server of a backend that would get a new client.
func (h *HAProxy) Serving(backend string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var addresses []string
	if h.advance(); len(h.workers) > 0 {
		for _, s := range h.workers[0].backends[backend] {
			if s.serving() {
				addresses = append(addresses, s.address.String())
			}
		}
	}
	slices.Sort(addresses)
	return addresses
}

// Open leaves a request in flight on each server of a backend that would get one, until end is called.
func (h *HAProxy) Open(backend string) (end func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.advance(); len(h.workers) == 0 {
		return func() {}
	}
	w := h.workers[0]
	var mine []*session
	for _, name := range slices.Sorted(maps.Keys(w.backends[backend])) {
		if w.backends[backend][name].serving() {
			mine = append(mine, &session{backend: backend, server: name})
		}
	}
	w.sessions = append(w.sessions, mine...)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		w.sessions = slices.DeleteFunc(w.sessions, func(s *session) bool { return slices.Contains(mine, s) })
	}
}

// newServer returns one in maintenance, from its address and options.
func (w *worker) newServer(args []string) *server {
	s := &server{weight: 1, admin: render.Maint, down: true, nextCheck: time.Now().Add(w.firstCheck)}
	s.address, _ = netip.ParseAddrPort(args[0])
	if i := slices.Index(args, "weight"); i > 0 {
		s.weight, _ = strconv.Atoi(args[i+1])
	}
	if i := slices.Index(args, "inter"); i > 0 {
		s.interval, _ = time.ParseDuration(args[i+1])
	}
	return s
}

// words splits a command at the spaces that have no backslash before them.
func words(line string) []string {
	list := strings.Fields(strings.NewReplacer(`\\`, `\`, `\ `, "\x00", `\;`, ";").Replace(line))
	for i := range list {
		list[i] = strings.ReplaceAll(list[i], "\x00", " ")
	}
	return list
}
