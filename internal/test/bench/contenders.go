package main

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"

	"github.com/lbctl/lbctl/internal/daemon/admin"
	"github.com/lbctl/lbctl/internal/input/config"
)

// A contender is a balancer, and one way of changing it.
type contender struct {
	name string
	*process
	// send makes changes as one batch, and returns when the contender says that it has.
	send func(changes ...change)
}

func (f fleet) yaml(from int) string {
	var text strings.Builder
	text.WriteString("services:\n")
	for i := from; i < len(f); i++ {
		fmt.Fprintf(&text, "  - name: s%d\n    routes: [{host: %s}]\n    health: {type: none}\n    endpoints:\n", i, host(i))
		for _, e := range f[i] {
			fmt.Fprintf(&text, "      - {id: %s, address: %q}\n", e.id, e.address())
		}
	}
	return text.String()
}

// startLbctl runs the daemon with its default settings, and sends changes through its HTTP API.
func (b *bench) startLbctl(endpoints int) contender {
	p := b.newProcess()
	f := newFleet(endpoints)
	initial := len(f)
	settings := fmt.Sprintf("haproxy: {binary: %q}\nlisteners: [{name: web, bind: %q}]\n", b.haproxy, p.address)
	p.write("lbctl.yaml", settings+f.yaml(0))
	b.launch(p, b.lbctl, "run", "-c", p.path("lbctl.yaml"))
	client := p.client()
	return contender{name: "lbctl", process: p, send: func(changes ...change) {
		if changes[0].service >= initial {
			f.apply(changes)
			must(client.Put(b.ctx, "bench", "", "", []byte(f.yaml(initial))))
			return
		}
		must(client.Send(b.ctx, events(changes)...))
	}}
}

func (p *process) client() *admin.Client { return admin.NewClient(config.Socket(p.path(".lbctl"))) }

func events(changes []change) []admin.Event {
	list := make([]admin.Event, len(changes))
	for i, c := range changes {
		list[i] = admin.Event{Type: "add", Service: fmt.Sprint("s", c.service), ID: c.id, Address: c.address()}
		if c.remove {
			list[i].Type = "remove"
			list[i].Address = ""
		}
	}
	return list
}

// writeMinimal writes the least config that routes by a map.
func (f fleet) writeMinimal(p *process) {
	var text, routes strings.Builder
	fmt.Fprintf(&text, `global
  stats socket %s level admin
defaults
  mode http
  balance roundrobin
  timeout connect 5s
  timeout client 60s
  timeout server 60s
frontend web
  bind %s
  use_backend %%[req.hdr(host),lower,map_str(%s)]
`, p.path("admin.sock"), p.address, p.path("hosts.map"))
	for i, endpoints := range f {
		fmt.Fprintf(&routes, "%s s%d\n", host(i), i)
		fmt.Fprintf(&text, "backend s%d\n", i)
		for _, e := range endpoints {
			fmt.Fprintf(&text, "  server %s %s\n", e.id, e.address())
		}
	}
	p.write("haproxy.cfg", text.String())
	p.write("hosts.map", routes.String())
}

func (b *bench) startHAProxy(f fleet) *process {
	p := b.newProcess()
	f.writeMinimal(p)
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
func (b *bench) startFloor(endpoints int) contender {
	p := b.startHAProxy(newFleet(endpoints))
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
func (b *bench) startReloader(endpoints int) contender {
	f := newFleet(endpoints)
	p := b.startHAProxy(f)
	return contender{name: "reload", process: p, send: func(changes ...change) {
		f.apply(changes)
		f.writeMinimal(p)
		check(exec.CommandContext(b.ctx, b.haproxy, "-c", "-f", p.path("haproxy.cfg")).Run())
		ask(p.path("master.sock"), "reload")
	}}
}
