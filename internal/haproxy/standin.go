package haproxy

import (
	"strings"

	"github.com/lbctl/lbctl/render"
)

// StandIn is a backup server for the requests that were on their way when their service lost its last endpoint.
// No endpoint can have its name.
const StandIn = ":wait"

// standInLimit is never reached. Only a server that has a limit takes requests from its backend's queue.
const standInLimit = "1000000"

// AddStandIn returns the commands that give a backend one, at what [render.StandIn] has returned.
func AddStandIn(backend, target string) []render.Command {
	return mayFail(backend,
		"add server "+backend+"/"+StandIn+" "+target+" backup maxconn "+standInLimit,
		"set server "+backend+"/"+StandIn+" state ready")
}

// EmptyQueue returns the command that has a stand-in take its backend's queue, once no other server can.
func EmptyQueue(backend string) []render.Command {
	return mayFail(backend, "set maxconn server "+backend+"/"+StandIn+" "+standInLimit)
}

// IsHelper reports whether a name is that of a stand-in, a scout or an understudy.
func IsHelper(server string) bool { return strings.HasPrefix(server, ":") }

// RemoveServer returns the commands that take a stand-in, a scout or an understudy out.
func RemoveServer(backend, server string) []render.Command {
	return mayFail(backend, "set server "+backend+"/"+server+" state maint", "del server "+backend+"/"+server)
}

func mayFail(backend string, lines ...string) (commands []render.Command) {
	for _, line := range lines {
		commands = append(commands, render.Command{Line: line, Backend: backend, MayFail: true})
	}
	return commands
}
