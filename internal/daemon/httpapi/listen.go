package httpapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// ListenUnix opens a socket that only its owner and group can use. The caller
// must hold the state folder's lock, since a socket left there is replaced.
func ListenUnix(ctx context.Context, path string) (net.Listener, error) {
	const mode = 0o660
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	// On Linux the file is born with the socket's mode, so it is never open to others.
	listenConfig := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), mode) })
	}}
	listener, err := listenConfig.Listen(ctx, "unix", path)
	if err != nil {
		return nil, fmt.Errorf("open the API socket: %w", err)
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// ListenTCP opens the API's port. With a certificate it speaks TLS, and reads the files again at each handshake.
func ListenTCP(ctx context.Context, c config.Admin) (net.Listener, error) {
	var last atomic.Pointer[tls.Certificate]
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.TLS.CertFile, cmp.Or(c.TLS.KeyFile, c.TLS.CertFile))
		if err == nil {
			last.Store(&pair)
		} else if last.Load() == nil { // otherwise it is half way through a renewal
			return nil, err
		}
		return last.Load(), nil
	}
	if _, err := load(nil); c.TLS.CertFile != "" && err != nil {
		return nil, &lb.FieldError{Field: "admin.tls", Err: err}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("admin.listen: %w", err)
	}
	if c.TLS.CertFile != "" {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: load, MinVersion: tls.VersionTLS12})
	}
	return listener, nil
}

type peerKey struct{}

// Serve answers on listener until ctx ends, and gives the requests in progress a moment to finish.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          log.New(io.Discard, "", 0), // anyone can cause a failed handshake
		IdleTimeout:       2 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if unix, ok := conn.(*net.UnixConn); ok {
				return context.WithValue(ctx, peerKey{}, peer(unix))
			}
			return ctx
		},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return server.Close()
	}
	return nil
}

// ServeUnix is [Serve] for the socket at a path, which it makes again if someone deletes it.
func ServeUnix(ctx context.Context, path string, listener net.Listener, handler http.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return Serve(ctx, listener, handler) })
	for wake.Pause(ctx, time.Second) {
		if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
			continue
		}
		if next, err := ListenUnix(ctx, path); err == nil { // or else its folder is not back yet
			group.Go(func() error { return Serve(ctx, next, handler) })
		}
	}
	return group.Wait()
}

// caller names who sent a request: the socket peer's user and process, or the remote address.
func caller(r *http.Request) string {
	if name, ok := r.Context().Value(peerKey{}).(string); ok {
		return name
	}
	return r.RemoteAddr
}
