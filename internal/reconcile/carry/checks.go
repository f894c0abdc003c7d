package carry

import (
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Checks is where one worker's health checks of one server stand.
type Checks struct {
	haproxy.Progress
	Down bool
	// Against counts the latest results that went against the server's state,
	// and Needed is how many in a row would change it.
	Against, Needed int
	// Period is the time from one result to the next.
	Period time.Duration
}

// ChecksOf reads the checks' results from what a worker shows of a server.
func ChecksOf(live haproxy.Live, b *render.Backend, s render.Server) Checks {
	check := b.Pool.Check
	c := Checks{
		Progress: live.Progress[haproxy.ServerName{Backend: b.Name, Server: s.Name}],
		Down:     s.Down,
		Needed:   needed(check, s.Down),
		Period:   check.Interval + live.Stats[b.Name].Servers[s.Name].CheckTook,
	}
	switch {
	case !c.Judged:
	case c.Down:
		c.Against = c.Score
	default:
		c.Against = max(check.Rise+check.Fall-1-c.Score, 0)
	}
	return c
}

func needed(check *render.Check, down bool) int {
	if down {
		return check.Rise
	}
	return check.Fall
}

// confirmed reports whether the last check bore out the server's state.
func (c Checks) confirmed() bool { return c.Judged && c.Against == 0 && c.Failed == c.Down }

// MayTurn reports whether the server's state could change within a time.
func (c Checks) MayTurn(within time.Duration) bool {
	return time.Duration(c.Needed-c.Against-1)*c.Period < within
}

// Deciding reports whether a check is under way that would change the server's state by going against it.
func (c Checks) Deciding() bool { return c.Checking && c.Against >= c.Needed-1 }
