package fake

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/render"
)

// This file has what tests do to an HAProxy, and ask of it.

// FailReloads makes the next n reloads fail.
func (h *HAProxy) FailReloads(n int) {
	defer h.lock()()
	h.failNext = n
}

// Take has someone else listen on an address, unless HAProxy does or is about to. Free undoes all of that.
func (h *HAProxy) Take(address netip.AddrPort) {
	defer h.lock()()
	listens := len(h.workers) > 0 && slices.Contains(h.workers[0].binds, address)
	if !listens && !strings.Contains(string(h.installed.Config), "bind "+address.String()) {
		h.taken[address] = true
	}
}

// Free frees every address that was taken.
func (h *HAProxy) Free() {
	defer h.lock()()
	clear(h.taken)
}

// Loading reports whether a config is being loaded.
func (h *HAProxy) Loading() bool {
	defer h.lock()()
	return h.loading != nil
}

// Counts returns what has been done to it so far.
func (h *HAProxy) Counts() Counts {
	defer h.lock()()
	return h.counts
}

// Faults returns what has gone wrong so far.
func (h *HAProxy) Faults() Faults {
	defer h.lock()()
	return h.faults
}

// CatchUp runs the health checks that are due. Call it before changing what they would find.
func (h *HAProxy) CatchUp() { h.lock()() }

// CheckNow gives each server that is being checked its verdict at once.
func (h *HAProxy) CheckNow() {
	defer h.lock()()
	for _, servers := range h.current().backends {
		for _, s := range servers {
			if s.interval > 0 && s.enabled && s.admin != render.Maint {
				s.judged = true
				s.failed = !h.passes(s.address)
				s.setHealth(!s.failed)
			}
		}
	}
}

// current returns the worker that takes new clients, which is empty if there is none.
func (h *HAProxy) current() *process {
	if len(h.workers) == 0 {
		return &process{}
	}
	return h.workers[0]
}

// servers returns the servers of a service that a new client could be given now.
func (w *process) servers(service string) map[string]*server {
	if w.isParking() {
		return nil
	}
	return w.backends[w.backendOf(service)]
}

// Serving returns, in order, the address of each server of a service that would get a new client.
func (h *HAProxy) Serving(service string) []string {
	defer h.lock()()
	var addresses []string
	for _, s := range h.current().servers(service) {
		if s.serving() {
			addresses = append(addresses, s.address.String())
		}
	}
	slices.Sort(addresses)
	return addresses
}

// Serves reports whether one of a service's servers would get a new client.
func (h *HAProxy) Serves(service, server string) bool {
	defer h.lock()()
	s := h.current().servers(service)[server]
	return s != nil && s.serving()
}

// Listening returns the addresses that it listens on.
func (h *HAProxy) Listening() []netip.AddrPort {
	defer h.lock()()
	return slices.Clone(h.current().binds)
}

// Hosts returns, in order, the server names that a crt-list has a certificate for.
func (h *HAProxy) Hosts(list string) []string {
	defer h.lock()()
	var hosts []string
	for _, line := range h.current().lists[list] {
		if f := strings.Fields(line); f[1] != "!*" && h.current().certificates[f[0]] != "" {
			hosts = append(hosts, f[1:]...)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// Reach returns, in order, the services that let a client in by the route that a map has for a key.
func (h *HAProxy) Reach(routes, key string, client netip.Addr) []string {
	defer h.lock()()
	w := h.current()
	var backends []string
	for _, share := range rules.SharesOf(longestPrefix(w.maps[routes], key)[1]) {
		if w.admits(client, share) {
			backends = append(backends, rules.BackendsOf(share)...)
		}
	}
	slices.Sort(backends)
	return backends
}

// Open leaves a request in flight on each server of a service that would get one, until end is called.
func (h *HAProxy) Open(service string) (end func()) {
	return h.open(service, false)
}

// Admit is Open for the servers that are below their maxconn. The others show a queue for a tenth of a second.
func (h *HAProxy) Admit(service string) (end func()) {
	return h.open(service, true)
}

func (h *HAProxy) open(service string, limited bool) (end func()) {
	defer h.lock()()
	w := h.current()
	backend := w.backendOf(service)
	var mine []*session
	for _, name := range slices.Sorted(maps.Keys(w.servers(service))) {
		s := w.backends[backend][name]
		switch {
		case !s.serving():
		case limited && s.limit > 0 && w.open(backend, name) >= s.limit:
			s.refused = time.Now()
		default:
			s.total++
			mine = append(mine, &session{backend: backend, server: name})
		}
	}
	w.sessions = append(w.sessions, mine...)
	return func() {
		defer h.lock()()
		w.sessions = slices.DeleteFunc(w.sessions, func(s *session) bool { return slices.Contains(mine, s) })
	}
}

// Request has one of a service's servers, picked by a roll from 0 to 1 and by their weights, answer a request.
// It reports whether that went well, which a function decides for the server's address.
func (h *HAProxy) Request(service string, roll float64, fails func(netip.AddrPort) bool) bool {
	defer h.lock()()
	servers := h.current().servers(service)
	var tickets []*server
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if s := servers[name]; s.serving() {
			tickets = append(tickets, slices.Repeat([]*server{s}, s.weight)...)
		}
	}
	if len(tickets) == 0 {
		return false
	}
	s := tickets[int(roll*float64(len(tickets)))]
	s.total++
	if fails(s.address) {
		s.failed5xx++
		return false
	}
	s.served++
	return true
}

// InFlight counts what all workers together have on a server.
func (h *HAProxy) InFlight(service, server string) (n int) {
	defer h.lock()()
	for _, w := range h.workers {
		n += w.open(w.backendOf(service), server)
	}
	return n
}
