package haproxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A deadlineReader sets a new deadline for each read, so a long exchange fails only if it stalls.
type deadlineReader struct{ *net.UnixConn }

func (r deadlineReader) Read(b []byte) (int, error) {
	_ = r.SetReadDeadline(time.Now().Add(stallLimit))
	return r.UnixConn.Read(b)
}

// A lazyReader lets replies gather between its reads. Go's poller would wake
// a thread for each of an audit's small replies, which costs more than reading them.
type lazyReader struct {
	ctx context.Context
	fd  int
}

const lazyPause = 2 * time.Millisecond

// newLazyReader takes a connection away from the poller, by closing it and keeping a copy.
func newLazyReader(ctx context.Context, conn *net.UnixConn) (lazyReader, error) {
	r := lazyReader{ctx: ctx}
	raw, err := conn.SyscallConn()
	if err != nil {
		return r, err
	}
	closed := raw.Control(func(fd uintptr) { r.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	_ = conn.Close()
	return r, cmp.Or(closed, err)
}

func (r lazyReader) Read(b []byte) (int, error) {
	for began := time.Now(); time.Since(began) < stallLimit; time.Sleep(lazyPause) {
		n, err := unix.Read(r.fd, b)
		switch {
		case n > 0:
			return n, nil
		case !errors.Is(err, unix.EAGAIN):
			return 0, cmp.Or(err, io.EOF)
		case r.ctx.Err() != nil:
			return 0, r.ctx.Err()
		}
	}
	return 0, os.ErrDeadlineExceeded
}

func (r lazyReader) close() { _ = unix.Close(r.fd) }
