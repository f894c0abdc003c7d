package main

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
)

// A contender is a balancer, and one way of changing it.
type contender struct {
	name string
	*process
	// send makes changes as one batch, and returns when the contender says that it has.
	send func(changes ...change)
}

// start returns some contenders once they serve a workload. It leaves out one that is not installed.
func (b *bench) start(w workload, starts ...func(workload) contender) (all []contender) {
	for _, start := range starts {
		c := start(w)
		if c.process == nil {
			continue
		}
		c.awaitService(w.services() - 1)
		all = append(all, c)
	}
	time.Sleep(2 * time.Second) // let each finish the background work of its start
	return all
}

func stopAll(all []contender) {
	for _, c := range all {
		c.stop()
	}
}

// writeConfig writes lbctl's, with any further settings for HAProxy.
func (b *bench) writeConfig(p *process, w workload, settings ...string) {
	settings = append(settings, fmt.Sprintf("binary: %q", b.haproxy))
	text := fmt.Sprintf("haproxy: {%s}\nlisteners:\n  - {name: web, bind: %q}\n", strings.Join(settings, ", "), p.address)
	if w.secure {
		const listener = "  - {name: secure, bind: %q, protocol: https, certificates: [%q]}\n"
		text += fmt.Sprintf(listener, p.secureAddress, b.certificates(certificateCount))
	}
	p.write("lbctl.yaml", text+newFleet(w.endpoints).yaml(0, w.checked)+w.ruledYAML()+w.more)
}

// startLbctl runs the daemon with its default settings, and sends changes through its HTTP API.
func (b *bench) startLbctl(w workload) contender {
	p := b.newProcess()
	f := newFleet(w.endpoints)
	initial := len(f)
	b.writeConfig(p, w)
	b.launch(p, b.lbctl, "run", "-c", p.path("lbctl.yaml"))
	client := p.client()
	return contender{name: "lbctl", process: p, send: func(changes ...change) {
		if changes[0].service >= initial {
			f.apply(changes)
			must(client.Put(b.ctx, "bench", "", "", []byte(f.yaml(initial, w.checked))))
			return
		}
		must(client.Send(b.ctx, events(changes)...))
	}}
}

func (p *process) socket() string { return config.Socket(p.path(".lbctl")) }

func (p *process) client() *httpapi.Client { return httpapi.NewClient(p.socket()) }

func events(changes []change) []httpapi.Event {
	list := make([]httpapi.Event, len(changes))
	for i, c := range changes {
		list[i] = httpapi.Event{Type: "add", Service: fmt.Sprint("s", c.service), ID: c.id, Address: c.address()}
		if c.remove {
			list[i].Type = "remove"
			list[i].Address = ""
		}
	}
	return list
}

// writeMinimal writes the least config that routes by a map.
func (b *bench) writeMinimal(p *process, w workload, f fleet) {
	var text, routes strings.Builder
	fmt.Fprintf(&text, `global
  stats socket %s level admin
defaults
  mode http
  balance roundrobin
  timeout connect 5s
  timeout client 60s
  timeout server 60s
`, p.path("admin.sock"))
	if w.checked {
		text.WriteString("  default-server check inter 2s\n")
	}
	fmt.Fprintf(&text, "frontend web\n  bind %s\n", p.address)
	if w.secure {
		fmt.Fprintf(&text, "  bind %s ssl crt %s\n", p.secureAddress, b.certificates(certificateCount))
	}
	fmt.Fprintf(&text, "  use_backend %%[req.hdr(host),lower,map_str(%s)]\n", p.path("hosts.map"))
	for i, s := range f {
		fmt.Fprintf(&routes, "%s s%d\n", host(i), i)
		fmt.Fprintf(&text, "backend s%d\n", i)
		if s.version != "" {
			fmt.Fprintf(&text, "  http-response set-header %s %s\n", versionHeader, s.version)
		}
		for _, e := range s.endpoints {
			fmt.Fprintf(&text, "  server %s %s\n", e.id, e.address())
		}
	}
	p.write("haproxy.cfg", text.String())
	p.write("hosts.map", routes.String())
}

func (b *bench) startHAProxy(w workload) *process {
	p := b.newProcess()
	b.writeMinimal(p, w, newFleet(w.endpoints))
	b.launch(p, b.haproxy, "-W", "-db", "-S", p.path("master.sock"), "-f", p.path("haproxy.cfg"))
	return p
}

func ask(socket, line string) {
	conn := must(net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket}))
	defer func() { _ = conn.Close() }()
	must(io.WriteString(conn, line+"\n"))
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// startFloor sends raw socket commands, on a connection for each change. It stores and confirms nothing.
func (b *bench) startFloor(w workload) contender {
	p := b.startHAProxy(w)
	return contender{name: "socket", process: p, send: func(changes ...change) {
		for _, c := range changes {
			server := fmt.Sprintf("s%d/%s", c.service, c.id)
			if c.remove {
				ask(p.path("admin.sock"), fmt.Sprintf("set server %s state maint; del server %[1]s", server))
			} else {
				ask(p.path("admin.sock"), fmt.Sprintf("add server %s %s; set server %[1]s state ready", server, c.address()))
			}
		}
	}}
}

// startReloader rewrites the config, checks it, and reloads.
func (b *bench) startReloader(w workload) contender {
	f := newFleet(w.endpoints)
	p := b.startHAProxy(w)
	return contender{name: "reload", process: p, send: func(changes ...change) {
		f.apply(changes)
		b.writeMinimal(p, w, f)
		check(exec.CommandContext(b.ctx, b.haproxy, "-c", "-f", p.path("haproxy.cfg")).Run())
		ask(p.path("master.sock"), "reload")
	}}
}
