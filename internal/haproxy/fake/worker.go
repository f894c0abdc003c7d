package fake

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/render"
)

type worker struct {
	pid        int
	old        bool
	stamp      string
	backends   map[string]map[string]*server
	maps       map[string][][2]string // each a list of keys and values, since a key can repeat
	sessions   []*session
	firstCheck time.Duration
}

type server struct {
	address netip.AddrPort
	weight  int
	admin   render.Admin
	down    bool
	// interval is zero if it has no check, and checking is whether that check is enabled.
	interval  time.Duration
	checking  bool
	nextCheck time.Time
}

type session struct{ backend, server string }

func (s *server) serving() bool { return s.admin == render.Ready && !s.down && s.weight > 0 }

func (w *worker) open(backend, server string) (n int) {
	for _, s := range w.sessions {
		if *s == (session{backend, server}) {
			n++
		}
	}
	return n
}

func (w *worker) command(f []string) string {
	f = append(f, "", "", "", "")
	switch verb := f[0] + " " + f[1]; verb {
	case "get var":
		return "proc.lbctl_stamp: type=str value=<" + w.stamp + ">"
	case "show info":
		return fmt.Sprintf("Name: HAProxy\nPid: %d\nStopping: %d", w.pid, map[bool]int{true: 1}[w.old])
	case "show servers":
		return w.showServers(f[3])
	case "show stat":
		return w.showStat(f[2])
	case "show sess":
		var list string
		for _, s := range w.sessions {
			list += fmt.Sprintf("%p: proto=tcpv4 fe=web be=%s srv=%s ts=00\n", s, s.backend, s.server)
		}
		return list
	case "shutdown session":
		w.sessions = slices.DeleteFunc(w.sessions, func(s *session) bool { return fmt.Sprintf("%p", s) == f[2] })
		return ""
	case "enable dynamic-cookie":
		return ""
	case "add server", "del server", "set server", "enable health", "disable health":
		return w.serverCommand(verb, f[2], f[3:])
	case "show map", "get map", "add map", "set map", "del map":
		return w.mapCommand(f[0], f[2], f[3], f[4])
	default:
		return "Unknown command"
	}
}

func (w *worker) showServers(backend string) string {
	servers, ok := w.backends[backend]
	if !ok {
		return "Can't find backend."
	}
	var list strings.Builder
	list.WriteString("1\n# be_id be_name srv_id srv_name\n")
	for name, s := range servers {
		fmt.Fprintf(&list, "1 %s 1 %s %s %d %d %d 1 0 1 0 0 %d 0 0 0 - %d -\n", backend, name, s.address.Addr(),
			map[bool]int{false: 2}[s.down], [...]int{render.Ready: 0, render.Drain: 8, render.Maint: 1}[s.admin], s.weight,
			map[bool]int{true: 6}[s.checking], s.address.Port())
	}
	return list.String()
}

func (w *worker) showStat(only string) string {
	if w.backends[only] == nil && only != "-1" {
		return "No such proxy."
	}
	list := "# pxname,svname,qcur,qmax,scur\n"
	for _, backend := range slices.Sorted(maps.Keys(w.backends)) {
		for name, s := range w.backends[backend] {
			if backend == only || only == "-1" {
				status := map[bool]string{true: "MAINT", false: "UP"}[s.admin == render.Maint]
				list += fmt.Sprintf("%s,%s,0,0,%d,,,,,,,,,,,,,%s,%d,\n", backend, name, w.open(backend, name), status, s.weight)
			}
		}
	}
	return list
}

func (w *worker) serverCommand(verb, name string, args []string) string {
	backend, name, _ := strings.Cut(name, "/")
	s := w.backends[backend][name]
	switch {
	case w.backends[backend] == nil:
		return "No such backend."
	case verb == "add server" && s != nil:
		return "Already exists a server with the same name in backend."
	case verb == "add server":
		w.backends[backend][name] = w.newServer(args)
		return "New server registered."
	case s == nil:
		return "No such server."
	case w.old:
		return "Proxy is disabled."
	case verb == "set server":
		return s.set(args)
	case verb == "del server" && s.admin != render.Maint:
		return "Only servers in maintenance mode can be deleted."
	case verb == "del server" && w.open(backend, name) > 0:
		return "Server still has connections attached to it, cannot remove it."
	case verb == "del server":
		delete(w.backends[backend], name)
		return "Server deleted."
	case verb == "enable health" && s.interval == 0:
		return "Health check was not configured on this server, cannot enable."
	default:
		s.checking = verb == "enable health"
		return ""
	}
}

func (s *server) set(args []string) string {
	switch args[0] {
	case "weight":
		s.weight, _ = strconv.Atoi(args[1])
	case "health":
		s.down = args[1] == "down" || s.admin == render.Maint
	case "addr":
		port, _ := strconv.ParseUint(args[3], 10, 16)
		s.address = netip.AddrPortFrom(netip.MustParseAddr(args[1]), uint16(port))
		return "IP changed"
	case "state":
		admin := map[string]render.Admin{"ready": render.Ready, "drain": render.Drain, "maint": render.Maint}[args[1]]
		if admin == render.Maint || s.admin == render.Maint { // leaving maintenance, it is up at once, unchecked
			s.down = admin == render.Maint
		}
		s.admin = admin
	}
	return ""
}

func (w *worker) mapCommand(verb, name, key, value string) string {
	entries, ok := w.maps[name]
	same := func(e [2]string) bool { return e[0] == key }
	switch {
	case !ok:
		return "Unknown map identifier. Please use #<id> or <file>."
	case verb == "show":
		var list string
		for _, e := range entries {
			list += "0x1 " + e[0] + " " + e[1] + "\n"
		}
		return list
	case verb == "get":
		var best [2]string
		for _, e := range entries {
			if strings.HasPrefix(key, e[0]) && len(e[0]) > len(best[0]) {
				best = e
			}
		}
		return fmt.Sprintf(`type=beg, key="%s", value="%s", type="str"`, best[0], best[1])
	case verb == "add":
		w.maps[name] = append(entries, [2]string{key, value})
	case !slices.ContainsFunc(entries, same):
		return "Key not found."
	case verb == "del":
		w.maps[name] = slices.DeleteFunc(entries, same)
	default:
		for i := range entries {
			if same(entries[i]) {
				entries[i][1] = value
			}
		}
	}
	return ""
}
