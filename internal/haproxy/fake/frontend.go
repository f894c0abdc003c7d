package fake

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
)

// Frontend is a frontend that a worker has loaded.
type Frontend struct {
	// Name is the listener's name, and Protocol is http, https, tcp, tls or sni.
	Name, Protocol string
	Bind           netip.AddrPort

	// lookups are the map look-ups of its lines, in order. The first that finds an entry decides.
	lookups []lookup
}

// A lookup is a rule that looks for a request in a map.
type lookup struct {
	path string
	// byHost is whether the key begins with the host, and wildcard is whether a star then stands for its first label.
	byHost, wildcard bool
}

var mapLookup = regexp.MustCompile(`map_beg\(([^)]+)\)`)

// read takes one of the frontend's lines.
func (f *Frontend) read(line string) {
	words := strings.Fields(line)
	switch words[0] {
	case "mode":
		f.Protocol = words[1]
	case "bind":
		address, err := netip.ParseAddrPort(words[1])
		if err != nil {
			return // the private socket
		}
		f.Bind = address
		if slices.Contains(words, "ssl") {
			f.Protocol = map[string]string{"http": "https", "tcp": "tls"}[f.Protocol]
		}
	}

	if found := mapLookup.FindStringSubmatch(line); found != nil {
		f.lookups = append(f.lookups, lookup{
			path:     found[1],
			byHost:   strings.Contains(line, "var(txn.lbctl_name)"),
			wildcard: strings.Contains(line, ",regsub("),
		})
	}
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
func (h *HAProxy) Route(f Frontend, request rules.Subject) []string {
	defer h.lock()()
	w := h.current()
	request.Host = strings.TrimRight(route.Host(request.Host), ".")
	request.Path = route.Path(request.Path)
	path := request.Path + "/?"
	if f.Protocol != "http" && f.Protocol != "https" {
		path = "/"
	}
	for _, l := range f.lookups {
		key := path
		if l.wildcard {
			_, parent, _ := strings.Cut(request.Host, ".")
			key = "*." + parent + path
		} else if l.byHost {
			key = request.Host + path
		}
		if value := w.choose(longestPrefix(w.maps[l.path], key)[1], request); value != "" && value != rules.NoRoute {
			return slices.Compact(rules.BackendsOf(value))
		}
	}
	return nil
}
