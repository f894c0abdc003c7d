package main

import (
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

// latency is the time from the start of send until traffic shows the last change.
// A removal shows when a whole turn of the round robin has passed without the
// endpoint, provided that two more turns bear that out.
func (c contender) latency(last change, send func()) time.Duration {
	conn := &traffic.Conn{Address: c.address}
	defer conn.Close()
	check(conn.Connect())
	var sending errgroup.Group
	began := time.Now()
	without := 0
	sending.Go(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		send()
		return nil
	})
	var took time.Duration
	c.await(conn, last.service, func(a answer) bool {
		without++
		if a.port == last.port || a.port == 0 {
			without = 0
		}
		if !last.remove || without == perService+2 {
			took = time.Since(began)
		}
		switch {
		case last.remove:
			return without > 3*perService
		case last.version != "":
			return a.port != 0 && a.version == last.version
		default:
			return a.port == last.port
		}
	})
	check(sending.Wait())
	return took
}

// time makes one change, and returns its latency.
func (c contender) time(one change) time.Duration {
	return c.latency(one, func() { c.send(one) })
}

// add returns the latency of a new endpoint. One for the service past the last creates it.
func (c contender) add(service int) time.Duration {
	return c.time(change{service: service, endpoint: newEndpoint(addedPort)})
}

// inTurn runs each of some measurements in turn, for n rounds, and returns their medians.
// Taking turns spreads any other load on the machine over all of them.
func inTurn(n int, measures ...func(round int) time.Duration) []time.Duration {
	times := make([][]time.Duration, len(measures))
	for round := range n {
		for i, measure := range measures {
			times[i] = append(times[i], measure(round))
		}
	}
	medians := make([]time.Duration, len(measures))
	for i := range measures {
		medians[i] = median(times[i])
	}
	return medians
}

// rounds is [inTurn] for one measurement on each of some contenders.
func rounds(all []contender, n int, measure func(c contender, round int) time.Duration) []time.Duration {
	var measures []func(int) time.Duration
	for _, c := range all {
		measures = append(measures, func(round int) time.Duration { return measure(c, round) })
	}
	return inTurn(n, measures...)
}
