package fake

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// Frontend is a frontend that a worker has loaded.
type Frontend struct {
	// Name is the listener's name, and Protocol is http, https, tcp, tls or sni.
	Name, Protocol string
	Bind           netip.AddrPort

	// lines has its lines.
	lines string
}

// read takes one of the frontend's lines.
func (f *Frontend) read(line string) {
	words := strings.Fields(line)
	switch words[0] {
	case "mode":
		f.Protocol = words[1]
	case "bind":
		bind, err := netip.ParseAddrPort(words[1])
		if err != nil {
			return // the private socket
		}
		f.Bind = bind
		if slices.Contains(words, "ssl") {
			f.Protocol = map[string]string{"http": "https", "tcp": "tls"}[f.Protocol]
		}
	}

	f.lines += line
	if strings.Contains(line, "req.ssl_sni") {
		f.Protocol = "sni"
	}
}

// Frontends returns the frontends of the current worker.
func (h *HAProxy) Frontends() []Frontend {
	defer h.lock()()
	var all []Frontend
	for _, f := range h.current().frontends {
		if f.Bind.IsValid() { // or else it is private
			all = append(all, *f)
		}
	}
	return all
}

// Route returns the backends that a frontend's rules and the current worker's maps send a request to.
func (h *HAProxy) Route(f Frontend, name string, request rules.Request) []string {
	defer h.lock()()
	w := h.current()
	request.Path = address.Path(request.Path)
	rest := request.Path + "/?"
	if f.Protocol != "http" && f.Protocol != "https" {
		rest = "/"
	}
	for _, host := range rules.HostsFor(strings.TrimRight(address.Host(name), ".")) {
		isDeep := strings.HasPrefix(host, "**.")
		if isDeep && !strings.Contains(f.lines, fmt.Sprintf("{%d})$", strings.Count(host, "."))) {
			continue
		}
		entry := longestPrefix(w.maps[worker.MapPath(w.dir, f.Name)], host+rest)
		if value := w.choose(f.Name, entry[1], request); value != "" && value != rules.NoRoute {
			return slices.Compact(rules.BackendsOf(value))
		}
	}
	return nil
}
