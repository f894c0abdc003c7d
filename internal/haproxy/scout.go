package haproxy

import (
	"time"

	"github.com/lbctl/lbctl/render"
)

// scoutDelay leaves time for the commands that turn the check on. If they come later, it waits out its interval.
const scoutDelay = 3 * time.Millisecond

// AddScout returns the commands for a server that takes no traffic, and has another's address checked at once.
//
// HAProxy puts off an added server's first check by max-spread-checks, which must be long enough to spread the checks of
// all the others at a reload, or by downinter if that is less. An endpoint's own server cannot have a short one, which would
// flood it for as long as it is down. So a scout is to be removed after its first check.
// There are no commands for a backend that cannot take a server at run time.
func AddScout(g render.Global, b render.Backend, name string, of render.Server) []render.Command {
	check := *b.Pool.Check
	check.DownInterval = scoutDelay
	return addChecked(g, b, check, render.Server{Name: name, Address: of.Address, Socket: of.Socket, Admin: render.Drain})
}

// addChecked returns the commands that add a server with a check of its own. It is down until that passes.
func addChecked(g render.Global, b render.Backend, check render.Check, s render.Server) []render.Command {
	b.Pool.Check = &check
	b.Servers = nil
	from := render.Config{Global: g, Backends: []render.Backend{b}}
	b.Servers = []render.Server{s}
	plan, _ := render.Diff(from, render.Config{Global: g, Backends: []render.Backend{b}}) // the endpoint's own was valid
	return plan.Commands
}

// PassCheck returns the command that lets a server in, as its own check would.
func PassCheck(backend, server string) []render.Command {
	return mayFail(backend, "set server "+backend+"/"+server+" health up")
}
