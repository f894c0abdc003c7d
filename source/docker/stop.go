package docker

import (
	"cmp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/events"
	"golang.org/x/sys/unix"
)

const (
	// defaultStopTimeout is Docker's.
	defaultStopTimeout = 10 * time.Second
	// endlessStopTimeout stands for a timeout of -1, so that a signal which is ignored takes no container out for good.
	endlessStopTimeout = time.Hour
	// defaultRejoinAfter is the default of [lb.Service.RejoinAfter].
	defaultRejoinAfter = time.Minute
	// successionWait is how long a container is out for its successor's sake, if no stop signal follows.
	successionWait = 2 * time.Second
)

// A signalTime is when a signal was sent, by the engine's clock and by ours.
type signalTime struct{ engine, local time.Time }

// stopSignalled returns when the present run last got its stop signal, by our clock.
func (c *tracked) stopSignalled() (time.Time, bool) {
	if _, masked := c.seen.Config.Labels["signal"]; masked { // labels overwrite the event's own attributes
		return time.Time{}, false
	}
	number := int(stopSignal(c.seen.Config.StopSignal))
	sent, ok := c.signals[strconv.Itoa(number)]
	return sent.local, ok && !sent.engine.Before(parseTime(c.seen.State.StartedAt))
}

// stopWait is how long a container must outlive its stop signal to count as running again.
//
// The timeout of "docker stop -t" overrules the container's own, and shows in no event and no inspection. Nor does anything
// tell that command from a "docker kill" with the same signal. So the wait is never less than rejoinAfter.
func (c *tracked) stopWait(rejoinAfter time.Duration) time.Duration {
	timeout := defaultStopTimeout
	switch seconds := c.seen.Config.StopTimeout; {
	case seconds == nil:
	case *seconds < 0:
		timeout = endlessStopTimeout
	default:
		timeout = time.Duration(*seconds) * time.Second
	}
	return max(timeout, cmp.Or(rejoinAfter, defaultRejoinAfter)) + time.Second
}

// timeStop sets stopBy, if the container has got its stop signal and has not outlived it by wait, or is about to get it.
func (c *tracked) timeStop(wait time.Duration) {
	sent, ok := c.stopSignalled()
	switch {
	case ok && time.Since(sent) < wait:
		c.stopBy = sent.Add(wait)
	case time.Since(c.succeeded) < successionWait:
		c.stopBy = c.succeeded.Add(successionWait)
	default:
		c.stopBy = time.Time{}
	}
}

// predecessor returns the start of the id of the container that Compose is about to stop, if an event tells of one.
//
// Docker tells of a signal only after it has sent it, when the app may have closed its port. But Compose first
// creates the successor, with a name that begins with that id.
func predecessor(event events.Message) (id string, ok bool) {
	const shortID = 12
	id, _, _ = strings.Cut(event.Actor.Attributes["name"], "_")
	replaces := event.Actor.Attributes["com.docker.compose.replace"] != ""
	return id, event.Action == events.ActionCreate && replaces && len(id) == shortID
}

func stopSignal(name string) syscall.Signal {
	name = strings.TrimPrefix(strings.ToUpper(cmp.Or(name, "TERM")), "SIG")
	const firstRealTime = 34
	if n, err := strconv.Atoi(name); err == nil {
		return syscall.Signal(n)
	}
	if offset, ok := strings.CutPrefix(name, "RTMIN"); ok {
		n, _ := strconv.Atoi(offset)
		return syscall.Signal(firstRealTime + n)
	}
	return unix.SignalNum("SIG" + name)
}
