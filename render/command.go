package render

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/haproxytech/client-native/v5/config-parser/params"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/worker"
)

// Command is one command for the admin socket.
type Command struct {
	// Line is the command, without a newline.
	Line string
	// Payload, if any, follows the line after " <<". It may be a private key, so never log it.
	Payload string
	// MayFail marks a command that HAProxy may refuse without harm to traffic.
	// It refuses to delete a server that still has a connection.
	MayFail bool
	// Backend or Frontend names what the command changes.
	Backend, Frontend string
}

// servers brings a running backend's servers in line with the wanted ones.
// Those that take traffic come first, so that a swap leaves no gap.
func (p *Plan) servers(running Backend, servers []Server) {
	// "add server" would leave out what such a line gives the others.
	static := hasDefaultServer(running.Pool.Snippet) || hasDefaultServer(p.from.Global.Defaults) ||
		running.Pool.Defaults != "" && hasDefaultServer(p.from.Global.base().Settings)
	ids := running.Pool.serverIDs(servers)
	var out []Command
	for old, s := range pairs(running.Servers, servers, serverName) {
		if old != nil && s != nil && *old == *s && (!s.Down || running.Pool.Check != nil) {
			continue
		}
		script := script{global: p.to.Global, backend: running.Name, pool: running.Pool, static: static, ids: ids}
		script.namesPool = p.from.Runtime.NamesPools && running.Pool.reuses(p.from.Global)
		switch {
		case s == nil:
			script.remove(*old)
		case old == nil && static:
			reason := fmt.Sprintf("server %s/%s is new, and a snippet has default-server", running.Name, s.Name)
			p.Reload = append(p.Reload, reason)
		case old == nil:
			script.add(*s, false)
			script.enter(*s)
		case old.Socket != s.Socket:
			p.Reload = append(p.Reload, fmt.Sprintf("server %s/%s changed: socket", running.Name, s.Name))
		default:
			script.change(*old, *s)
			if old.Backup != s.Backup {
				p.Reload = append(p.Reload, fmt.Sprintf("server %s/%s changed: backup", running.Name, s.Name))
			}
		}
		if s != nil && takesTraffic(*s) {
			p.Commands = append(p.Commands, script.commands...)
		} else {
			out = append(out, script.commands...)
		}
	}
	p.Commands = append(p.Commands, out...)
}

func hasDefaultServer(snippet string) bool {
	for words := range worker.SnippetLines(snippet) {
		if words[0] == "default-server" {
			return true
		}
	}
	return false
}

// A script collects the commands for one server.
type script struct {
	global  Global
	backend string
	pool    Pool
	static  bool
	// namesPool is whether an added server needs [poolName].
	namesPool bool
	ids       map[string]int
	commands  []Command
}

func (c *script) send(verb string, s Server, args string, mayFail bool) {
	line := verb + " " + c.backend + "/" + escape.Socket(s.Name)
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
	options := params.ServerOptionsString(serverOptions(c.global, c.pool, s, c.ids[s.Name]))
	if c.pool.Mode == HTTP {
		options += " " + keepIdle
	}
	if c.namesPool {
		options += " " + poolName
	}
	c.send("add server", s, s.target()+" "+options, mayExist)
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
	case checked && anew && !c.static:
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
	if old.MaxConn != s.MaxConn {
		c.limit(s)
	}
	if anew && checked || s.Admin != Maint && old.Admin == Maint {
		c.enter(s)
	} else if s.Admin != Maint && s.Admin != old.Admin {
		c.set(s, "state "+s.Admin.String())
	}
	if !checked && old.Down && old.Admin != Maint && s.Admin != Maint {
		c.set(s, "health up") // no check would ever do it
	}
	// Back from a drain or from weight 0, a server gets nothing for as long as its backend
	// has a queue (HAProxy 2.6 to 3.4). Setting its limit makes it take from that queue.
	if c.pool.MaxConn > 0 && takesTraffic(s) && !takesTraffic(old) {
		c.limit(s)
	}
}

func (c *script) limit(s Server) {
	c.send("set maxconn server", s, strconv.Itoa(cmp.Or(s.MaxConn, c.pool.MaxConn)), false)
}

func takesTraffic(s Server) bool { return s.Admin == Ready && s.Weight > 0 }
