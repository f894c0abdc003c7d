package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/haproxytech/client-native/v5/config-parser/params"
)

// Command is one command for the admin socket.
type Command struct {
	// Line is the command, without a newline.
	Line string
	// MayFail marks a command that HAProxy may refuse without harm to traffic.
	// It refuses to delete a server that still has a connection.
	MayFail bool
	// Backend or Frontend names what the command changes.
	Backend, Frontend string
}

// serverCommands brings a running backend's servers in line with servers.
// Those that take traffic come first, so that a swap leaves no gap.
func serverCommands(running Backend, servers []Server) []Command {
	var in, out []Command
	for old, s := range pairs(running.Servers, servers, serverName) {
		if old != nil && s != nil && *old == *s && (!s.Down || running.Pool.Check != nil) {
			continue
		}
		script := script{backend: running.Name, pool: running.Pool}
		switch {
		case s == nil:
			script.remove(*old)
		case old == nil:
			script.add(*s, false)
			script.enter(*s)
		default:
			script.change(*old, *s)
		}
		if s != nil && s.Admin == Ready && s.Weight > 0 {
			in = append(in, script.commands...)
		} else {
			out = append(out, script.commands...)
		}
	}
	return append(in, out...)
}

// A script collects the commands for one server.
type script struct {
	backend  string
	pool     Pool
	commands []Command
}

func (c *script) send(verb string, s Server, args string, mayFail bool) {
	line := verb + " " + c.backend + "/" + escape(s.Name)
	if args != "" {
		line += " " + args
	}
	c.commands = append(c.commands, Command{Line: line, MayFail: mayFail, Backend: c.backend})
}

func (c *script) set(s Server, args string) {
	c.send("set server", s, args, false)
}

func (c *script) remove(s Server) {
	if s.Admin != Maint {
		c.set(s, "state maint")
	}
	c.send("del server", s, "", true)
}

// add leaves the server in maintenance, with its check off.
func (c *script) add(s Server, mayExist bool) {
	c.send("add server", s, s.Address.String()+" "+params.ServerOptionsString(serverOptions(c.pool, s)), mayExist)
	if c.pool.Check != nil {
		c.send("enable health", s, "", false)
	}
	if c.pool.Cookie != nil { // HAProxy 2.6 gives an added server no cookie until this
		c.commands = append(c.commands, Command{Line: "enable dynamic-cookie backend " + c.backend, Backend: c.backend})
	}
}

// enter takes a server out of maintenance, unless it is to stay there. HAProxy
// would take it for healthy, so a checked one is marked down on the way, and
// HAProxy itself lets it in when its check passes.
func (c *script) enter(s Server) {
	if s.Admin == Maint {
		return
	}
	if c.pool.Check != nil {
		c.set(s, "state drain")
		c.set(s, "health down")
	}
	c.set(s, "state "+s.Admin.String())
}

func (c *script) change(old, s Server) {
	checked := c.pool.Check != nil
	anew := s.Admin != Maint && (old.Admin == Maint || old.Address != s.Address || old.Generation != s.Generation)
	switch {
	case checked && anew:
		// An added server is checked at once, where this one would wait out its
		// interval. If connections stop the delete, the rest works all the same.
		c.remove(old)
		c.add(s, true)
	case checked && old.Unchecked:
		c.send("enable health", s, "", false)
	}
	if s.Admin == Maint && old.Admin != Maint {
		c.set(s, "state maint")
	}
	if old.Address != s.Address {
		c.set(s, fmt.Sprintf("addr %s port %d", s.Address.Addr(), s.Address.Port()))
	}
	if old.Weight != s.Weight {
		c.set(s, "weight "+strconv.Itoa(s.Weight))
	}
	if anew && checked || s.Admin != Maint && old.Admin == Maint {
		c.enter(s)
	} else if s.Admin != Maint && s.Admin != old.Admin {
		c.set(s, "state "+s.Admin.String())
	}
	if !checked && old.Down && old.Admin != Maint && s.Admin != Maint {
		c.set(s, "health up") // no check would ever do it
	}
}

// mapCommands deletes last, so that no request falls between an old route and its successor.
func mapCommands(g Global, frontend string, from, to map[string]string) []Command {
	var commands []Command
	send := func(verb, args string) {
		commands = append(commands, Command{Line: verb + " map " + escape(g.MapPath(frontend)) + " " + args, Frontend: frontend})
	}
	for _, key := range slices.Sorted(maps.Keys(to)) {
		if old, ok := from[key]; !ok {
			send("add", escape(key)+" "+to[key])
		} else if old != to[key] {
			send("set", escape(key)+" "+to[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if _, ok := to[key]; !ok {
			send("del", escape(key))
		}
	}
	return commands
}
