package fake

import (
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// newWorker returns a worker that has the installed files, and is ready at the given time.
func (h *HAProxy) newWorker(pid int, ready time.Time) *process {
	w := &process{
		pid:          pid,
		ready:        ready,
		variables:    map[string]string{},
		firstCheck:   h.FirstCheck,
		version:      h.Version,
		dir:          h.dir,
		backends:     map[string]map[string]*server{},
		maps:         map[string][][2]string{},
		certificates: map[string]string{},
		lists:        map[string][]string{},
	}
	w.readConfig(h.activeLines(string(h.installed.Config)))
	for _, file := range h.installed.Support {
		w.readFile(path.Join(h.dir, file.Name), string(file.Data))
	}
	return w
}

// activeLines returns the lines of a config that its conditions leave in.
func (h *HAProxy) activeLines(config string) []string {
	var lines []string
	var conditions []bool
	for line := range strings.Lines(config) {
		directive, condition, _ := strings.Cut(strings.TrimSpace(line), " ")
		last := len(conditions) - 1
		switch {
		case directive == ".if":
			conditions = append(conditions, h.holds(condition))
		case directive == ".else":
			conditions[last] = !conditions[last]
		case directive == ".endif":
			conditions = conditions[:last]
		case !slices.Contains(conditions, false):
			lines = append(lines, line)
		}
	}
	return lines
}

func (h *HAProxy) holds(condition string) bool {
	predicate, argument, _ := strings.Cut(strings.TrimSuffix(condition, ")"), "(")
	switch predicate {
	case "version_atleast":
		return h.Version >= argument
	case "version_before":
		return h.Version < argument
	default:
		return condition == "feature(LUA)" && !h.NoLua
	}
}

func (w *process) readConfig(lines []string) {
	var section, backend string
	var frontend *Frontend
	for _, line := range lines {
		f := strings.Fields(line)
		if frontend != nil && len(f) > 1 {
			frontend.read(line)
		}
		switch {
		case len(f) < 2:
		case f[0] == "set-var" && len(f) > 2:
			w.variables[f[1]] = strings.TrimSuffix(strings.TrimPrefix(f[2], "str("), ")")
		case f[0] == "defaults":
			frontend = nil
			section = f[1]
			w.defaults.Add(f[1])
		case f[0] == "acl" && f[1] == "lbctl_allow":
			w.allowing.Add(section)
		case f[0] == "peers":
			backend = ""
		case f[0] == "frontend" && strings.HasPrefix(f[1], "lbctl::"): // a private one
			backend, frontend = "", nil
		case f[0] == "frontend":
			backend = ""
			frontend = &Frontend{Name: f[1][strings.LastIndex(f[1], ":")+1:]}
			w.frontends = append(w.frontends, frontend)
		case f[0] == "bind":
			if address, err := netip.ParseAddrPort(f[1]); err == nil {
				w.binds = append(w.binds, address)
			}
		case f[0] == "backend":
			frontend = nil
			section, backend = f[1], f[1]
			w.addBackend(backend, f[len(f)-1])
		case f[0] == "server" && backend != "":
			s := newServer(f[2:], w.ready.Add(w.firstCheck))
			s.enabled = s.interval > 0
			if !slices.Contains(f, "disabled") {
				s.setAdmin(render.Ready)
			}
			w.backends[backend][f[1]] = s
		}
	}
}

func (w *process) readFile(name, text string) {
	switch {
	case strings.HasSuffix(name, ".pem"):
		w.certificates[name] = text
	case strings.Contains(name, "/"+worker.CertificateFolder+"/"):
		w.lists[name] = slices.Collect(strings.Lines(text))
	case strings.HasSuffix(name, ".lua"):
	case strings.HasSuffix(name, ".map"):
		w.maps[name] = [][2]string{}
		for line := range strings.Lines(text) {
			f := strings.Fields(line)
			w.maps[name] = append(w.maps[name], [2]string{f[0], f[1]})
		}
	default: // the server state file
		for line := range strings.Lines(text) {
			if f := strings.Fields(line); len(f) > 5 && w.backends[f[1]][f[3]] != nil {
				w.backends[f[1]][f[3]].setHealth(f[5] != "0")
			}
		}
	}
}
