package haproxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"strconv"
	"sync"
	"time"
)

// secondRoute is how long a probe of the current worker waits before it also asks through the master.
const secondRoute = time.Second

// Probe implements [Host].
//
// It has no timeout because the master keeps a connection that waits for a worker even after
// we have closed it, and has room for only ten. So there must be one probe, and not a series.
func (s Sockets) Probe(ctx context.Context, to Target) {
	const question = "show version"
	switch to {
	case Master:
		probe(ctx, s.Master, masterPrompts, question)
		return
	case Current:
	default:
		probe(ctx, s.Master, masterPrompts, "@!"+strconv.Itoa(int(to))+" "+question)
		return
	}

	// A worker's own socket is also silent when other programs hold all its connections.
	ctx, cancel := context.WithCancel(ctx)
	var second sync.WaitGroup
	defer second.Wait()
	defer cancel()
	throughMaster := func() bool { return probe(ctx, s.Master, masterPrompts, "@1 "+question) }
	direct := make(chan struct{})
	second.Go(func() {
		select {
		case <-direct:
		case <-time.After(secondRoute):
			if throughMaster() {
				cancel()
			}
		}
	})
	answered := probe(ctx, s.Admin, workerPrompts, question)
	close(direct)
	if !answered && ctx.Err() == nil { // HAProxy may have made that socket as another user
		throughMaster()
	}
}

// probe reports whether a socket answered a line.
func probe(ctx context.Context, socket string, prompts []string, line string) bool {
	if ctx.Err() != nil {
		return false
	}
	err := withConnection(ctx, socket, func(conn *net.UnixConn) error {
		if _, err := io.WriteString(conn, "prompt\n"+line+"\n"); err != nil {
			return err
		}
		scanner := bufio.NewScanner(conn)
		scanner.Split(splitAt(prompts...))
		for range 2 {
			if !scanner.Scan() {
				return orEOF(scanner.Err())
			}
		}
		return nil
	})
	return err == nil
}
