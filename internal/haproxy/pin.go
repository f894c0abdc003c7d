package haproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
)

// A Pin keeps a worker from exiting after a reload, so that its last state can be read
// and the health checks that it had begun can end. It lapses by itself after two minutes.
type Pin struct {
	PID     int
	Release func()
}

// Pin implements [Host], with a connection that is left open.
func (s Sockets) Pin(ctx context.Context) (Pin, error) {
	conn, err := dial(s.Admin)
	if err != nil {
		return Pin{}, err
	}
	release := func() { _ = conn.Close() }
	lines := []string{"set timeout cli 120", "show info"}
	var replies []string
	err = closeOnCancel(ctx, conn, func(conn *net.UnixConn) (err error) {
		replies, err = request{lines: lines}.pipeline(ctx, conn, workerPrompts)
		return err
	})
	s.trace(Current, lines, replies, err)
	if err == nil && parseInfo(replies[1]).Stopping {
		err = errors.New("it is stopping")
	}
	if err != nil {
		release()
		return Pin{}, fmt.Errorf("pin the worker: %w", err)
	}
	return Pin{PID: parseInfo(replies[1]).PID, Release: release}, nil
}
