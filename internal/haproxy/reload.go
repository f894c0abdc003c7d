package haproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
)

// loadLimit bounds a start or a reload. The largest configs take seconds.
const loadLimit = 2 * time.Minute

// Launch starts HAProxy on the installed files, and waits until its worker answers.
func (c Client) Launch(ctx context.Context) (Processes, error) {
	c.Alerts()
	if err := c.Start(); err != nil {
		return Processes{}, err
	}
	return c.await(ctx, func(Processes) bool { return true })
}

// Reload makes HAProxy load the installed files, and waits until its new worker answers.
//
// HAProxy 2.6 replies to "reload" with nothing, whatever the result, so the
// result is read from the master's counters.
func (c Client) Reload(ctx context.Context) (Processes, error) {
	before, err := c.Processes(ctx)
	if err != nil {
		return Processes{}, err
	}
	c.Alerts()
	replies, _ := c.Exchange(ctx, Master, "reload") // the master may hang up as it goes
	// The master does not answer while it reloads. If it keeps answering, the command was lost.
	unmoved := 0
	after, err := c.await(ctx, func(p Processes) bool {
		unmoved++
		return p.Reloads != before.Reloads || p.Master != before.Master || unmoved > 500
	})
	switch {
	case err != nil:
		return after, err
	case after.Failed && after.Reloads != before.Reloads:
		return after, fmt.Errorf("HAProxy could not reload: %s", cmp.Or(alerts(strings.Join(replies, "")), c.Alerts(), "its own log says why"))
	case after.Workers[0] == before.Workers[0]:
		return after, fmt.Errorf("HAProxy did not act on the reload command, and answered %q", strings.Join(replies, ""))
	}
	return after, nil
}

// await polls the master, through the errors of its restart, until done is satisfied.
func (c Client) await(ctx context.Context, done func(Processes) bool) (Processes, error) {
	ctx, cancel := context.WithTimeout(ctx, loadLimit)
	defer cancel()
	for {
		p, err := c.Processes(ctx)
		if err == nil && done(p) {
			return p, nil
		}
		if err != nil && !c.Running() {
			return p, fmt.Errorf("HAProxy exited: %s", cmp.Or(c.Alerts(), err.Error()))
		}
		if !wake.Pause(ctx, 2*time.Millisecond) {
			return p, fmt.Errorf("wait for HAProxy to load its config: %w", errors.Join(ctx.Err(), err))
		}
	}
}

// Stamp returns the [render.Files.Stamp] that a worker was started with, or "" if it did not load our file.
func (c Client) Stamp(ctx context.Context, pid int) (string, error) {
	replies, err := c.Exchange(ctx, Target(pid), "get var proc.lbctl_stamp")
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
		_, _ = c.Exchange(ctx, Master, fmt.Sprintf("experimental-mode on; @!%d set var proc.lbctl_last bool(1)", pid))
	}
	if err := c.Stop(false); err != nil {
		return err
	}
	// Left alone, the workers would also wait for every idle client.
	for ctx.Err() == nil && c.Running() && c.busy(ctx) {
		wake.Pause(ctx, 20*time.Millisecond)
	}
	if err := c.Stop(true); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for c.Running() {
		if !wake.Pause(ctx, 2*time.Millisecond) {
			return errors.New("HAProxy did not exit when told to")
		}
	}
	return nil
}

// busy reports whether any worker may have a request or connection in flight.
func (c Client) busy(ctx context.Context) bool {
	busy := false
	err := c.eachWorker(ctx, []string{"show stat -1 2 -1"}, func(_ Target, replies []string) error {
		stats, err := parseStats(replies[0])
		for _, s := range stats {
			busy = busy || s.sessions > 0
		}
		return err
	})
	return busy || err != nil
}
