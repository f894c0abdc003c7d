package haproxy

import (
	"context"
	"errors"
	"strings"

	"github.com/lbctl/lbctl/drain"
)

// ServerName names a server of a backend.
type ServerName struct {
	Backend, Server string
}

// Processes lists the master and its workers.
func (c Client) Processes(ctx context.Context) (Processes, error) {
	replies, err := c.Exchange(ctx, Master, "show proc")
	if err != nil {
		return Processes{}, err
	}
	return parseProcesses(replies[0])
}

// eachWorker sends lines to every worker, old and new, and passes on the replies of those that still exist.
func (c Client) eachWorker(ctx context.Context, lines []string, visit func(worker Target, replies []string) error) error {
	processes, err := c.Processes(ctx)
	if err != nil {
		return err
	}
	for _, pid := range processes.Workers {
		replies, err := c.Exchange(ctx, Target(pid), lines...)
		if err == nil {
			err = visit(Target(pid), replies)
		}
		if err != nil && !errors.Is(err, ErrGone) {
			return err
		}
	}
	return nil
}

// Count returns what every worker has open on each server of the backends.
// A server that no worker knows is left out.
func (c Client) Count(ctx context.Context, backends []string) (map[ServerName][]drain.Worker, error) {
	const backendsAndServers = " 6 -1"
	lines := []string{"show info"}
	if len(backends) > 50 {
		backends = []string{"-1"}
	}
	for _, name := range backends {
		if name != "-1" && strings.Trim(name, "0123456789") == "" {
			name = "-1" // some versions would take the name for an id
		}
		lines = append(lines, "show stat "+name+backendsAndServers)
	}
	counts, sawCurrent := map[ServerName][]drain.Worker{}, false
	err := c.eachWorker(ctx, lines, func(_ Target, replies []string) error {
		old := strings.Contains(replies[0], "\nStopping: 1")
		sawCurrent = sawCurrent || !old
		stats := map[ServerName]stat{}
		for _, reply := range replies[1:] {
			rows, err := parseStats(reply)
			if err != nil {
				return err
			}
			for _, row := range rows {
				stats[ServerName{row.backend, row.server}] = row
			}
		}
		for name, s := range stats {
			enabled := !strings.HasPrefix(s.status, "MAINT")
			w := drain.Worker{Open: s.sessions + s.queued, CanSend: enabled && !old}
			if old && enabled && s.weight > 0 { // it hands off new requests, but not those in its queue
				w.Open += stats[ServerName{name.Backend, "BACKEND"}].queued
			}
			counts[name] = append(counts[name], w)
		}
		return nil
	})
	if err == nil && !sawCurrent {
		err = errors.New("HAProxy was reloaded during a count")
	}
	return counts, err
}

// Cut ends every request and connection that any worker has on a server.
// It goes one by one, since old workers refuse "shutdown sessions server".
func (c Client) Cut(ctx context.Context, name ServerName) error {
	return c.eachWorker(ctx, []string{"show sess"}, func(worker Target, replies []string) error {
		return shutDown(ctx, c, worker, replies[0], func(s session) bool { return s.backend == name.Backend && s.server == name.Server })
	})
}

func shutDown(ctx context.Context, host Host, worker Target, list string, chosen func(session) bool) error {
	var lines []string
	for _, s := range parseSessions(list) {
		if chosen(s) {
			lines = append(lines, "shutdown session "+s.id)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := host.Exchange(ctx, worker, lines...) // the only refusal is for a session that has just ended
	return err
}
