package haproxy

import "github.com/lbctl/lbctl/render"

// StandIn is a backup server on a port that refuses connections, so that
// a request tries again a second later. No endpoint can have its name.
const StandIn = ":wait"

// AddStandIn returns the commands that give a backend one.
func AddStandIn(backend string) []render.Command {
	return mayFail(backend,
		"add server "+backend+"/"+StandIn+" 127.0.0.1:1 backup",
		"set server "+backend+"/"+StandIn+" state ready")
}

// RemoveServer returns the commands that take a stand-in or a scout out.
func RemoveServer(backend, server string) []render.Command {
	return mayFail(backend, "set server "+backend+"/"+server+" state maint", "del server "+backend+"/"+server)
}

func mayFail(backend string, lines ...string) (commands []render.Command) {
	for _, line := range lines {
		commands = append(commands, render.Command{Line: line, Backend: backend, MayFail: true})
	}
	return commands
}
