package haproxy

import (
	"time"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Understudy returns the name of a server's understudy. No endpoint can have it.
func Understudy(server string) string { return ":retry-" + worker.Digest(server) }

// AddUnderstudy returns the commands for a second server at another's address, which is down until it has passed its
// check for some time. It is the only timer that every HAProxy has: a script cannot reach an added server on 2.6.
func AddUnderstudy(g render.Global, b render.Backend, of render.Server, delay time.Duration) []render.Command {
	var check render.Check
	if b.Pool.Check != nil {
		check = *b.Pool.Check
	}
	check.Interval = max(check.Interval, time.Second)
	check.DownInterval = 0
	check.Rise = 2 + int(max(delay, 0)/check.Interval)
	of.Name = Understudy(of.Name)
	return append(RemoveServer(b.Name, of.Name), addChecked(g, b, check, of)...)
}
