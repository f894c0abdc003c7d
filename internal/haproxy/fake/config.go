package fake

import (
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/render"
)

// newWorker returns one that has the installed files, and is ready at the given time.
func (h *HAProxy) newWorker(pid int, ready time.Time) *worker {
	w := &worker{
		pid:          pid,
		ready:        ready,
		variables:    map[string]string{},
		firstCheck:   h.FirstCheck,
		newestOnly:   h.Version >= "3.4",
		backends:     map[string]map[string]*server{},
		maps:         map[string][][2]string{},
		access:       map[string]*access{},
		certificates: map[string]string{},
		lists:        map[string][]string{},
	}
	w.readConfig(string(h.installed.Config))
	for _, file := range h.installed.Support {
		w.readFile(path.Join(h.dir, file.Name), string(file.Data))
	}
	return w
}

func (w *worker) readConfig(text string) {
	var backend string
	var frontend *Frontend
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if frontend != nil && len(f) > 1 {
			frontend.read(line)
		}
		switch {
		case len(f) < 2:
		case f[0] == "set-var" && len(f) > 2:
			w.variables[f[1]] = strings.TrimSuffix(strings.TrimPrefix(f[2], "str("), ")")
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
			backend = f[1]
			w.backends[backend] = map[string]*server{}
			w.access[backend] = &access{}
		case f[0] == "server" && backend != "":
			s := newServer(f[2:], w.ready.Add(w.firstCheck))
			s.enabled = s.interval > 0
			if !slices.Contains(f, "disabled") {
				s.setAdmin(render.Ready)
			}
			w.backends[backend][f[1]] = s
		case backend != "":
			w.access[backend].read(f)
		}
	}
}

func (w *worker) readFile(name, text string) {
	switch {
	case strings.HasSuffix(name, ".pem"):
		w.certificates[name] = text
	case strings.Contains(name, "/"+render.CertificateFolder+"/"):
		w.lists[name] = slices.Collect(strings.Lines(text))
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
