package carry

import (
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Streaks counts health checks across workers.
//
// A new worker can be told that a server is up or down, but not how near it is to
// changing, nor the result of a check that its predecessor had begun. So it counts
// from the start, and Streaks says when the checks of all workers together make a verdict.
type Streaks struct {
	streaks map[haproxy.ServerName]*streak
}

// A streak is the checks in a row that have gone against one server's state.
type streak struct {
	// server is as the old workers last had it, and check is how it is checked.
	server render.Server
	check  render.Check
	// untold is set while the current worker may not know of that state.
	untold bool
	// parts has each old worker's share, oldest first.
	parts []part
	// awaited is an old worker whose last check has yet to end, or 0.
	awaited int
	// found is when the streak was first seen.
	found time.Time
	// first is how many checks the old workers had made by then, and counted how many all had made at the last look.
	first, counted int
	// period is the longest that was seen between two of its checks.
	period time.Duration
}

type part struct{ worker, checks int }

// Inherit takes up the checks of a backend from a worker that has just been replaced.
// It is given the backend as that worker had it, what it shows now, and its successor's servers.
func (s *Streaks) Inherit(old haproxy.Live, b *render.Backend, successors []render.Server) {
	for _, server := range old.Servers[b.Name] {
		name := haproxy.ServerName{Backend: b.Name, Server: server.Name}
		known, ours := Find(b.Servers, server.Name)
		if !ours {
			continue
		}
		next, _ := Find(successors, server.Name)
		server.Generation = known.Generation
		next.Generation = known.Generation // Judge looks at that
		checks := ChecksOf(old, b, server)

		st := s.streaks[name]
		if st != nil && st.isOutdated(server, checks) {
			st = nil
		}
		nothingToCarry := st == nil && checks.Against == 0 && !checks.Checking && server.Down == next.Down
		if !SameRun(server, next) || nothingToCarry {
			delete(s.streaks, name)
			continue
		}

		if st == nil {
			st = &streak{server: server, check: *b.Pool.Check}
		}
		st.untold = true
		if st.server.Down == server.Down {
			st.parts = append(st.parts, part{worker: old.PID})
			st.note(old.PID, checks)
		}
		if st.awaited == 0 && checks.Checking { // one at a time, so that a hung server keeps only one worker alive
			st.awaited = old.PID
		}
		if s.streaks == nil {
			s.streaks = map[haproxy.ServerName]*streak{}
		}
		s.streaks[name] = st
	}
}

// isOutdated reports whether a newer worker has another run of the server, or has overruled the streak.
func (st *streak) isOutdated(server render.Server, checks Checks) bool {
	if !SameRun(st.server, server) {
		return true
	}
	return st.server.Down != server.Down && !st.stands(checks)
}

// noticeLag is about the longest that a worker runs before it is first looked at.
const noticeLag = 500 * time.Millisecond

// stands reports whether the old workers' verdict holds for a newer one that has the
// server in the other state. It does unless that worker's own checks may have put it there.
func (st *streak) stands(newer Checks) bool {
	ownVerdictTakes := time.Duration(needed(&st.check, st.server.Down)-1) * st.check.Interval
	return st.untold && (!newer.confirmed() || ownVerdictTakes > noticeLag)
}

// note takes what an old worker shows.
func (st *streak) note(worker int, checks Checks) {
	i := slices.IndexFunc(st.parts, func(p part) bool { return p.worker == worker })
	switch {
	case i < 0: // a later check has broken the streak
	case checks.Down != st.server.Down:
		st.server.Down = checks.Down
		st.untold = true
		st.restart(nil)
	case checks.confirmed():
		st.parts[i].checks = 0
		st.restart(st.parts[i:])
	default:
		st.parts[i].checks = checks.Against
		st.period = max(st.period, checks.Period)
	}
}

func (st *streak) restart(parts []part) {
	st.parts = parts
	st.first = 0
	st.counted = 0
	st.period = 0
}

// Awaited returns the old workers that have a check under way, each with the backends to read from it.
func (s *Streaks) Awaited() map[int][]string {
	awaited := map[int][]string{}
	for name, st := range s.streaks {
		if st.awaited != 0 && !slices.Contains(awaited[st.awaited], name.Backend) {
			awaited[st.awaited] = append(awaited[st.awaited], name.Backend)
		}
	}
	return awaited
}

// Harvest takes what an awaited worker shows. One that shows nothing is awaited no longer.
func (s *Streaks) Harvest(worker int, old haproxy.Live) {
	for name, st := range s.streaks {
		if st.awaited != worker {
			continue
		}
		server, ok := Find(old.Servers[name.Backend], name.Server)
		checks := ChecksOf(old, &render.Backend{Name: name.Backend, Pool: render.Pool{Check: &st.check}}, server)
		if ok && checks.Checking {
			continue
		}
		st.awaited = 0
		if ok {
			st.note(worker, checks)
		}
	}
}

// Backends returns, in order, those that have a streak.
func (s *Streaks) Backends() []string {
	names := map[string]bool{}
	for name := range s.streaks {
		names[name.Backend] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// A Verdict is a change of state that the current worker cannot arrive at by itself.
type Verdict struct {
	haproxy.ServerName
	Down bool
}

// Judge takes what the current worker shows of [Streaks.Backends], and the backends as it has them.
// A verdict is repeated until that worker shows it.
func (s *Streaks) Judge(now time.Time, current haproxy.Live, backends map[string]*render.Backend) []Verdict {
	var verdicts []Verdict
	for name, st := range s.streaks {
		b := backends[name.Backend]
		if b == nil || b.Pool.Check == nil || *b.Pool.Check != st.check {
			delete(s.streaks, name)
			continue
		}
		known, _ := Find(b.Servers, name.Server)
		server, _ := Find(current.Servers[name.Backend], name.Server)
		server.Generation = known.Generation
		checks := ChecksOf(current, b, server)
		switch {
		case !SameRun(st.server, server):
			delete(s.streaks, name)
		case st.server.Down != server.Down && st.stands(checks):
			verdicts = append(verdicts, Verdict{ServerName: name, Down: st.server.Down})
		case st.server.Down != server.Down || checks.confirmed():
			delete(s.streaks, name)
		default:
			turned := st.count(now, checks)
			if turned {
				verdicts = append(verdicts, Verdict{ServerName: name, Down: st.server.Down})
			} else if st.counted == 0 && st.awaited == 0 {
				delete(s.streaks, name)
			}
		}
	}
	return verdicts
}

// count adds the current worker's checks to the old ones', and reports whether they were enough to turn the server's state.
//
// Each new worker checks at once, so reloads add checks. Lest they hasten a
// verdict, the streak must also have lasted as long as it would without them.
func (st *streak) count(now time.Time, current Checks) bool {
	st.untold = false
	st.period = max(st.period, current.Period)
	inherited := 0
	for _, p := range st.parts {
		inherited += p.checks
	}
	total := inherited + current.Against
	if total <= st.counted {
		return false
	}
	st.counted = total
	if st.first == 0 {
		st.found = now
		st.first = max(inherited, 1)
	}
	due := st.found.Add(time.Duration(current.Needed-st.first)*st.period - st.period/2)
	if total < current.Needed || now.Before(due) {
		return false
	}
	st.server.Down = !st.server.Down
	st.untold = true
	st.awaited = 0
	st.restart(nil)
	return true
}
