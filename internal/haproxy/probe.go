package haproxy

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"strconv"
)

// Probe implements [Host].
//
// It has no timeout because the master keeps a connection that waits for a worker even after
// we have closed it, and has room for only ten. So there must be one probe, and not a series.
func (s Sockets) Probe(ctx context.Context, to Target) {
	const question = "show version"
	switch to {
	case Master:
		_ = probe(ctx, s.Master, masterPrompts, question)
	case Current:
		if err := probe(ctx, s.Admin, workerPrompts, question); isDialError(err) {
			_ = probe(ctx, s.Master, masterPrompts, "@1 "+question)
		}
	default:
		_ = probe(ctx, s.Master, masterPrompts, "@!"+strconv.Itoa(int(to))+" "+question)
	}
}

// probe returns nil once a socket has answered a line.
func probe(ctx context.Context, socket string, prompts []string, line string) error {
	return withConnection(ctx, socket, func(conn *net.UnixConn) error {
		if _, err := io.WriteString(conn, "prompt\n"+line+"\n"); err != nil {
			return err
		}
		scanner := bufio.NewScanner(conn)
		scanner.Split(splitAt(prompts...))
		for range 2 {
			if !scanner.Scan() {
				return cmp.Or(scanner.Err(), io.ErrUnexpectedEOF)
			}
		}
		return nil
	})
}
