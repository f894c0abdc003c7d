package carry

import (
	"cmp"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// A limitTrial lowers the current worker's limit on a server to make room for its successor,
// whose own limit cannot be less than 1.
//
// Once the worker is old its limit cannot be raised, nor its queue handed on. Requests
// would time out there if long ones held its last places. So the lower limit stands
// only if the worker has a free place left, or its queue is seen to move fast enough.
type limitTrial struct {
	limit int
	// began is when the limit was lowered, and base was the server's count of requests then.
	began time.Time
	base  uint64
	// admitted counts the requests let through since, and moved is when that last rose.
	admitted int
	moved    time.Time
	// timed is when each place had changed hands once, after so many. Only the later ones show how long a request takes.
	timed   time.Time
	untimed int
}

// Part lowers the current worker's limits on a backend's servers, where that leaves
// it a free place. With queues set, it also tries those for which requests are waiting.
func (l *Load) Part(now time.Time, b render.Backend, queues bool) {
	for _, s := range b.Servers {
		u, known := l.backends[b.Name][s.Name]
		room := b.Pool.MaxConn - u.old.most
		limit := room - max((room-u.current.most)/4, 1)
		if !known || s.Admin == render.Maint || limit < 1 {
			continue
		}
		if u.current.most < limit || queues && u.queued > 0 {
			if l.trials == nil {
				l.trials = map[haproxy.ServerName]limitTrial{}
			}
			l.trials[haproxy.ServerName{Backend: b.Name, Server: s.Name}] = limitTrial{limit: limit, began: now, moved: now}
		}
	}
}

// Lowered notes that the worker has the limits of [Load.Part], as of the last [Load.Observe].
func (l *Load) Lowered() {
	for name, p := range l.trials {
		p.base = l.backends[name.Backend][name.Server].admitted
		l.trials[name] = p
	}
}

// Try goes on with the trials on a backend's servers, and ends those that could strand requests. Once
// it is final, it ends all that have yet to succeed. It counts those that go on, and those that it ended.
func (l *Load) Try(now time.Time, b render.Backend, final bool) (pending, failed int) {
	timeout := cmp.Or(b.Pool.Timeouts.Queue, b.Pool.Timeouts.Connect, 5*time.Second)
	for _, s := range b.Servers {
		name := haproxy.ServerName{Backend: b.Name, Server: s.Name}
		p, ok := l.trials[name]
		if !ok {
			continue
		}
		u := l.backends[b.Name][s.Name]
		p.note(now, u)
		l.trials[name] = p
		switch {
		case p.isSafe(now, u, timeout):
		case final || p.isHarmful(now, u, timeout):
			delete(l.trials, name)
			failed++
		default:
			pending++
		}
	}
	return pending, failed
}

func (p *limitTrial) note(now time.Time, u usage) {
	if admitted := int(u.admitted - p.base); admitted > p.admitted { //nolint:gosec // a few seconds' requests
		p.admitted = admitted
		p.moved = now
	}
	if p.timed.IsZero() && p.admitted >= p.limit {
		p.timed = now
		p.untimed = p.admitted
	}
}

// isSafe reports whether the worker has a free place, or gets through its queue well within the timeout.
func (p limitTrial) isSafe(now time.Time, u usage, timeout time.Duration) bool {
	if u.current.most < p.limit {
		return true
	}
	if u.current.open > p.limit || p.timed.IsZero() || p.admitted < p.untimed+p.limit {
		return false
	}
	turn := now.Sub(p.timed) / time.Duration(p.admitted-p.untimed)
	return time.Duration(u.queued)*turn <= timeout*4/5
}

// isHarmful reports whether the queue has stopped, or would be too slow even if every place were about to come free.
func (p limitTrial) isHarmful(now time.Time, u usage, timeout time.Duration) bool {
	turn := now.Sub(p.began) / time.Duration(p.admitted+p.limit)
	return now.Sub(p.moved) > timeout/3 || time.Duration(u.queued)*turn > timeout*4/5
}

// RestoreAll ends every trial, which gives the worker its limits back.
func (l *Load) RestoreAll() { l.trials = nil }

// Full reports whether a further worker would take a server of a backend past its limit. It is blocked
// if no trial can change that now: old workers have a part in it, or there is no queue, or no place to give up.
func (l *Load) Full(b render.Backend) (full, blocked bool) {
	usages := l.backends[b.Name]
	canAvoidFull := b.Pool.Cookie == nil && canSetAside(b, func(i int) int { return usages[b.Servers[i].Name].taken() })
	for _, s := range b.Servers {
		u := usages[s.Name]
		if b.Pool.MaxConn > 0 && s.Admin != render.Maint && u.taken() >= b.Pool.MaxConn && !canAvoidFull {
			full = true
			blocked = blocked || u.old.most > 0 || u.queued == 0 || b.Pool.MaxConn == 1
		}
	}
	return full, blocked
}
