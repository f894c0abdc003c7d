package haproxy

import (
	"context"
	"errors"
	"strings"

	"github.com/lbctl/lbctl/drain"
)

// Processes lists the master and its workers. From 3.2 on, the first may still be loading its config.
func (c Client) Processes(ctx context.Context) (Processes, error) {
	replies, err := c.Exchange(ctx, Master, "show proc")
	if err != nil {
		return Processes{}, err
	}
	return parseProcesses(replies[0])
}

// eachWorker visits every worker, newest first, and passes over those that turn out not to be there.
func (c Client) eachWorker(ctx context.Context, visit func(worker Target) error) error {
	processes, err := c.Processes(ctx)
	if err != nil {
		return err
	}
	for _, pid := range processes.Workers {
		if err := visit(Target(pid)); err != nil && !errors.Is(err, ErrGone) {
			return err
		}
	}
	return nil
}

// Worker is what one worker shows of some backends.
type Worker struct {
	// Old is whether it has stopped taking connections.
	Old   bool
	Stats map[string]BackendStats
}

// Workers returns what each worker shows of the backends, newest first.
func (c Client) Workers(ctx context.Context, backends []string) ([]Worker, error) {
	var workers []Worker
	err := c.eachWorker(ctx, func(worker Target) error {
		live, err := c.Read(ctx, worker, Query{Info: true, Stats: backends})
		if err == nil {
			workers = append(workers, Worker{Old: live.Stopping, Stats: live.Stats})
		}
		return err
	})
	if err == nil && (len(workers) == 0 || workers[0].Old) {
		err = errReloaded
	}
	return workers, err
}

var errReloaded = errors.New("HAProxy was reloaded during a count")

// Counts has what each worker has open on some servers.
type Counts map[ServerName][]drain.Worker

// Count returns what every worker has open on each server of the backends.
// A server that no worker knows is left out.
func (c Client) Count(ctx context.Context, backends []string) (Counts, error) {
	workers, err := c.Workers(ctx, backends)
	if err != nil {
		return nil, err
	}
	return count(workers, backends), nil
}

// CountAlone is Count for a worker that is known to be the only one. It needs no master.
func (c Client) CountAlone(ctx context.Context, pid int, backends []string) (Counts, error) {
	live, err := c.Read(ctx, Current, Query{Info: true, Stats: backends})
	if err != nil {
		return nil, err
	}
	if live.PID != pid || live.Stopping {
		return nil, errReloaded
	}
	return count([]Worker{{Stats: live.Stats}}, backends), nil
}

func count(workers []Worker, backends []string) Counts {
	counts := Counts{}
	for _, w := range workers {
		for _, backend := range backends {
			unplaced := w.Stats[backend].unplaced()
			for server, s := range w.Stats[backend].Servers {
				enabled := !strings.HasPrefix(s.Status, "MAINT")
				count := drain.Worker{Open: s.Open + s.Queued, CanSend: enabled && !w.Old}
				if w.Old && enabled && s.Weight > 0 { // it hands off new requests, but not those that are in the backend
					count.Open += unplaced
				}
				name := ServerName{Backend: backend, Server: server}
				counts[name] = append(counts[name], count)
			}
		}
	}
	return counts
}

// unplaced counts the requests that may yet go to any server: those in the queue, at forward_auth, or between two tries.
func (b BackendStats) unplaced() int {
	n := b.Open
	for _, s := range b.Servers {
		n -= s.Open + s.Queued
	}
	return max(n, b.Queued)
}

// InFlight counts a worker's requests and tunnels, and those that wait for an endpoint. Idle clients do not count.
// It also reports whether the worker has stopped taking connections.
func (c Client) InFlight(ctx context.Context, pid int) (open int, old bool, err error) {
	all, err := c.AllBackends(ctx, Target(pid))
	if err != nil {
		return 0, false, err
	}
	for _, backend := range all.Stats {
		open += backend.Open
	}
	waiting, err := c.Waiting(ctx, Target(pid), all.Threads)
	for _, n := range waiting {
		open += n
	}
	return open, all.Stopping, err
}

// Cut ends every request and connection that any worker has on a server.
// It goes one by one, since old workers refuse "shutdown sessions server".
func (c Client) Cut(ctx context.Context, name ServerName) error {
	return c.eachWorker(ctx, func(worker Target) error {
		homes, err := c.HomesIn(ctx, worker)
		if err != nil {
			return err
		}
		backend := homes.Backend(name.Backend)
		return shutDown(ctx, c, worker, func(s session) bool { return s.backend == backend && s.server == name.Server })
	})
}

// shutDown ends the chosen sessions of a worker.
func shutDown(ctx context.Context, host Host, worker Target, chosen func(session) bool) error {
	replies, err := host.Exchange(ctx, worker, "show sess")
	if err != nil {
		return err
	}
	var lines []string
	for _, s := range parseSessions(replies[0]) {
		if chosen(s) {
			lines = append(lines, "shutdown session "+s.id)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	_, err = host.Exchange(ctx, worker, lines...) // the only refusal is for a session that has just ended
	return err
}
