package fake

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

type process struct {
	pid int
	// ready is when it has loaded its config, or failed to if it is doomed.
	ready        time.Time
	doomed, old  bool
	pins         int
	firstCheck   time.Duration
	version, dir string

	variables             map[string]string
	binds                 []netip.AddrPort
	frontends             []*Frontend
	backends              map[string]map[string]*server
	defaults, unpublished set.Set[string]
	// allowing holds the sections that have the lines for an allow-list.
	allowing     set.Set[string]
	maps         map[string][][2]string // each a list of keys and values, since a key can repeat
	certificates map[string]string
	lists        map[string][]string
	sessions     []*session
}

type session struct{ backend, server string }

func (w *process) open(backend, server string) (n int) {
	for _, s := range w.sessions {
		if *s == (session{backend, server}) {
			n++
		}
	}
	return n
}

func (w *process) command(line string) string {
	line, payload, _ := strings.Cut(line, " <<\n")
	f := append(words(line), "", "", "", "") // so that a missing argument reads as empty
	if f[1] == "ssl" {
		return w.sslCommand(f[0], f[2:], payload)
	}
	if f[1] == "backend" {
		return w.backendCommand(f[0], f[2:])
	}
	switch verb := f[0] + " " + f[1]; verb {
	case "get var":
		if w.variables[f[2]] == "" {
			return "Variable not found."
		}
		return f[2] + ": type=str value=<" + w.variables[f[2]] + ">"
	case "show info":
		return fmt.Sprintf("Name: HAProxy\nPid: %d\nStopping: %d", w.pid, oneIf(w.old))
	case "show servers":
		return w.showServers(f[3])
	case "show stat":
		return w.showStat(f[2], f[3])
	case "show sess":
		var list string
		for _, s := range w.sessions {
			list += fmt.Sprintf("%p: proto=tcpv4 fe=web be=%s srv=%s ts=00\n", s, s.backend, s.server)
		}
		return list
	case "shutdown session":
		w.sessions = slices.DeleteFunc(w.sessions, func(s *session) bool { return fmt.Sprintf("%p", s) == f[2] })
		return ""
	case "enable dynamic-cookie", "set dynamic-cookie-key", "experimental-mode on":
		return ""
	case "add server", "del server", "set server", "enable health", "disable health":
		return w.serverCommand(verb, f[2], f[3:])
	case "set maxconn":
		return w.serverCommand(verb, f[3], f[4:])
	case "show map", "get map", "add map", "set map", "del map":
		return w.mapCommand(f[0], f[2], f[3], f[4])
	default:
		return "Unknown command"
	}
}

func (w *process) showServers(backend string) string {
	servers, ok := w.backends[backend]
	if !ok {
		return "Can't find backend."
	}
	var list strings.Builder
	list.WriteString("1\n# be_id be_name srv_id srv_name\n")
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s := servers[name]
		state, admin, status, flags := s.stateColumns()
		ip := "-"
		if s.address.IsValid() {
			ip = s.address.Addr().String()
		}
		fmt.Fprintf(&list, "1 %s 1 %s %s %d %d %d 1 0 %d 0 %d %d 0 0 0 - %d -\n",
			backend, name, ip, state, admin, s.weight, status, s.score, flags, s.address.Port())
	}
	return list.String()
}

// showStat shows one backend or, given "-1", all. Kinds is 2 for just the backends' own rows.
func (w *process) showStat(only, kinds string) string {
	if w.backends[only] == nil && only != "-1" {
		return "No such proxy."
	}
	var list strings.Builder
	list.WriteString("# pxname,svname,qcur,scur,slim,stot,status,weight,type,check_duration,mode,hrsp_2xx,hrsp_5xx,req_tot\n")
	for _, backend := range slices.Sorted(maps.Keys(w.backends)) {
		if backend != only && only != "-1" {
			continue
		}
		total, served, failed := 0, 0, 0
		for name, s := range w.backends[backend] {
			open := w.open(backend, name)
			status := "UP"
			if s.admin == render.Maint {
				status = "MAINT"
			}
			queued := oneIf(!w.old && time.Since(s.refused) < 100*time.Millisecond)
			total += open + queued
			served += s.served
			failed += s.failed5xx
			if kinds != "2" {
				fmt.Fprintf(&list, "%s,%s,%d,%d,%d,%d,%s,%d,2,%d,http,%d,%d,\n",
					backend, name, queued, open, s.limit, s.total, status, s.weight, s.took.Milliseconds(), s.served, s.failed5xx)
			}
		}
		fmt.Fprintf(&list, "%s,BACKEND,0,%d,,%d,UP,,1,,http,%d,%d,%[3]d\n", backend, total, served+failed, served, failed)
	}
	return list.String()
}

func (w *process) serverCommand(verb, name string, args []string) string {
	backend, name, _ := strings.Cut(name, "/")
	s := w.backends[backend][name]
	switch {
	case w.backends[backend] == nil:
		return "No such backend."
	case verb == "add server" && s != nil:
		return "Already exists a server with the same name in backend."
	case verb == "add server":
		w.backends[backend][name] = newServer(args, time.Now().Add(w.firstCheck))
		return "New server registered."
	case s == nil:
		return "No such server."
	case w.old:
		return "Proxy is disabled."
	case verb == "set server":
		return s.set(args)
	case verb == "set maxconn":
		s.limit, _ = strconv.Atoi(args[0])
		return ""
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
		s.enabled = verb == "enable health"
		return ""
	}
}

func (w *process) mapCommand(verb, name, key, value string) string {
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
		best := longestPrefix(entries, key)
		return fmt.Sprintf(`type=beg, key="%s", value="%s", type="str"`, best[0], best[1])
	case verb == "add":
		w.maps[name] = append(entries, [2]string{key, value})
	case !slices.ContainsFunc(entries, same):
		return "Key not found."
	case w.version >= "3.4": // a key that is there twice is set and deleted only once
		w.maps[name] = changeNewest(entries, verb, key, value)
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

func changeNewest(entries [][2]string, verb, key, value string) [][2]string {
	i := len(entries) - 1
	for entries[i][0] != key {
		i--
	}
	if verb == "del" {
		return slices.Delete(entries, i, i+1)
	}
	entries[i][1] = value
	return entries
}

// longestPrefix returns the entry with the longest key that begins the given one.
func longestPrefix(entries [][2]string, key string) (best [2]string) {
	for _, e := range entries {
		if strings.HasPrefix(key, e[0]) && len(e[0]) > len(best[0]) {
			best = e
		}
	}
	return best
}

// words splits a command at the spaces that have no backslash before them.
func words(line string) []string {
	list := strings.Fields(strings.NewReplacer(`\\`, `\`, `\ `, "\x00", `\;`, ";").Replace(line))
	for i := range list {
		list[i] = strings.ReplaceAll(list[i], "\x00", " ")
	}
	return list
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
