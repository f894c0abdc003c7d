package haproxy

import (
	"cmp"
	"regexp"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// A Placement gives a service a backend in a running worker.
type Placement struct {
	Service string
	Pool    render.Pool
	Shape   []string
	worker.Identity
	// Backend is a spare's name, or else the service's own, for a backend that is to be added.
	Backend string
}

// Check returns its entry of [worker.CheckMap], or "" if it needs none.
func (p Placement) Check() string {
	c := p.Pool.Check
	if c == nil || c.Path == "" {
		return ""
	}
	return worker.CheckValue(cmp.Or(c.Host, p.Service), c.Path)
}

// Place returns the commands for a placement. The fingerprint comes last, so that it is never there without the rest.
func (c Client) Place(p Placement) []render.Command {
	var commands []render.Command
	send := func(line string) { commands = append(commands, render.Command{Line: line, Backend: p.Service}) }
	enter := func(name, key, value string) {
		send(MapCommand("add", Entry{Map: c.Path(name), Key: key}, value).Line)
	}

	if p.Backend == p.Service {
		send("add backend " + p.Backend + " from " + worker.ProfileName(p.Profile))
		send("publish backend " + p.Backend)
	} else {
		enter(worker.SpareMap, p.Service, p.Backend)
	}
	if cookie := p.Pool.Cookie; cookie != nil {
		send(setCookieKey + p.Backend + " " + escape.Socket(cookie.Key))
	}
	if check := p.Check(); check != "" {
		enter(worker.CheckMap, p.Backend, check)
	}
	for _, name := range p.Shape {
		enter(worker.BackendMap, worker.ShapeKey(p.Service, name), "yes")
	}
	enter(worker.BackendMap, p.Service, p.Fingerprint)
	return commands
}

// Vacate returns the commands that undo a placement, once the backend has no servers. They may all fail.
// A backend that cannot be deleted stays, empty, until the next reload.
func (c Client) Vacate(service string, inv worker.Inventory) []render.Command {
	var commands []render.Command
	send := func(line string) { commands = append(commands, render.Command{Line: line, MayFail: true}) }
	remove := func(name, key string) { send(MapCommand("del", Entry{Map: c.Path(name), Key: key}, "").Line) }

	remove(worker.BackendMap, service)
	for _, name := range inv.Shapes[service] {
		remove(worker.BackendMap, worker.ShapeKey(service, name))
	}
	remove(worker.CheckMap, inv.Backend(service))
	remove(worker.SpareMap, service)
	if inv.Adds {
		send("experimental-mode on")
		send("unpublish backend " + service)
		send("del backend " + service)
	}
	return commands
}

const setCookieKey = "set dynamic-cookie-key backend "

var cookieKey = regexp.MustCompile("(" + setCookieKey + `\S+) .*`)

// withoutSecrets hides a cookie's key, or the hash of a password, in a command or a reply.
func withoutSecrets(text string) string {
	return rules.Redact(cookieKey.ReplaceAllString(text, "$1 <hidden>"))
}
