package haproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// LoadLimit bounds a start or a reload. The largest configs take seconds.
	LoadLimit = 2 * time.Minute
	// commandLost is how long the master may go on answering after "reload" with no sign of it.
	commandLost = 2 * time.Second
)

// Launch starts HAProxy on the installed files, and waits until its worker answers.
func (c Client) Launch(ctx context.Context) (Processes, error) {
	c.Alerts() // discard the old ones
	if err := c.Start(); err != nil {
		return Processes{}, err
	}
	return c.await(ctx, func(Processes) bool { return true })
}

// Reload makes HAProxy load the installed files, and waits until its new worker answers.
//
// HAProxy 2.6 replies to "reload" with nothing, whatever the result, so the
// result is read from the master's list of processes.
func (c Client) Reload(ctx context.Context) (Processes, error) {
	before, err := c.await(ctx, func(Processes) bool { return true }) // someone else's reload may be under way
	if err != nil {
		return Processes{}, err
	}

	c.Alerts()                                      // discard the old ones
	replies, _ := c.Exchange(ctx, Master, "reload") // the master may hang up as it goes
	reply := strings.Join(replies, "")
	sent := time.Now()
	after, err := c.await(ctx, func(p Processes) bool {
		restarted := p.Master != before.Master
		reloadEnded := p.Reloads != before.Reloads && (p.Failed || p.Workers[0] != before.Workers[0])
		return restarted || reloadEnded || time.Since(sent) > commandLost
	})
	switch {
	case err != nil:
		return after, err
	case after.Failed && after.Reloads != before.Reloads:
		return after, fmt.Errorf("HAProxy could not reload: %s", cmp.Or(alerts(reply), c.Alerts(), "its own log says why"))
	case after.Workers[0] == before.Workers[0]:
		return after, fmt.Errorf("HAProxy did not act on the reload command, and answered %q", reply)
	}
	c.awaitStopping(ctx, before.Workers[0])
	return after, nil
}

// awaitStopping gives a worker that has been replaced a second to stop. Until then it may take our connections.
func (c Client) awaitStopping(ctx context.Context, pid int) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for {
		live, err := c.Read(ctx, Target(pid), Query{Info: true})
		if err != nil || live.Stopping {
			return
		}
		if !wake.Pause(ctx, time.Millisecond) {
			return
		}
	}
}

// await polls the master until no worker is loading, and done is satisfied.
//
// Up to 3.0 the master does not answer while a config loads. From 3.2 on it does,
// and lists the new worker, which cannot be reached until it has loaded.
func (c Client) await(ctx context.Context, done func(Processes) bool) (Processes, error) {
	ctx, cancel := context.WithTimeout(ctx, LoadLimit)
	defer cancel()
	began := time.Now()
	for {
		p, err := c.Processes(ctx)
		if err == nil && done(p) {
			if _, err = c.Stamp(ctx, p.Workers[0]); err == nil {
				return p, nil
			}
		}
		if err != nil && !c.Running() {
			return p, fmt.Errorf("HAProxy exited: %s", cmp.Or(c.Alerts(), err.Error()))
		}
		// Until this returns, nobody tells the new worker what the old one found meanwhile.
		pause := min(max(time.Since(began)/50, 2*time.Millisecond), 10*time.Millisecond)
		if !wake.Pause(ctx, pause) {
			return p, fmt.Errorf("wait for HAProxy to load its config: %w", errors.Join(ctx.Err(), err))
		}
	}
}

// Stamp returns the [render.Files.Stamp] that a worker was started with, or "" if it did not load our file.
func (c Client) Stamp(ctx context.Context, pid int) (string, error) {
	return c.variable(ctx, pid, "proc.lbctl_stamp")
}

// Binds returns the addresses that our file had a worker listen on.
func (c Client) Binds(ctx context.Context, pid int) ([]netip.AddrPort, error) {
	list, err := c.variable(ctx, pid, "proc.lbctl_binds")
	var binds []netip.AddrPort
	for text := range strings.SplitSeq(list, "/") {
		if address, err := netip.ParseAddrPort(text); err == nil {
			binds = append(binds, address)
		}
	}
	return binds, err
}

// variable returns "" for one that is not set.
func (c Client) variable(ctx context.Context, pid int, name string) (string, error) {
	replies, err := c.Exchange(ctx, Target(pid), "get var "+name)
	if err != nil || strings.HasPrefix(replies[0], "Variable not found") {
		return "", err
	}
	_, value, ok := strings.Cut(replies[0], "value=<")
	if !ok {
		return "", unexpected(replies[0])
	}
	return strings.TrimSuffix(value, ">"), nil
}

// Shutdown stops HAProxy, and gives the work in flight until ctx ends to finish.
func (c Client) Shutdown(ctx context.Context) error {
	processes, _ := c.Processes(ctx) // one that does not answer is stopped all the same
	for _, pid := range processes.Workers {
		// There will be no newer worker to hand requests to.
		_, _ = c.Exchange(ctx, Master, "experimental-mode on", fmt.Sprintf("@!%d set var proc.lbctl_last bool(1)", pid))
	}
	if err := c.Stop(false); err != nil {
		return err
	}

	// Left alone, the workers would also wait for every idle client.
	for ctx.Err() == nil && c.Running() && c.busy(ctx) {
		wake.Pause(ctx, 20*time.Millisecond)
	}
	// A master that is exiting may not be found, so a failure counts only if HAProxy stays.
	err := c.Stop(true)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallLimit)
	defer cancel()
	for c.Running() {
		if !wake.Pause(ctx, 2*time.Millisecond) {
			return cmp.Or(err, errors.New("HAProxy did not exit when told to"))
		}
	}
	return nil
}

// busy reports whether any worker may have a request or connection in flight.
func (c Client) busy(ctx context.Context) bool {
	total := 0
	err := c.eachWorker(ctx, func(worker Target) error {
		open, _, err := c.InFlight(ctx, int(worker))
		total += open
		return err
	})
	return total > 0 || err != nil
}
