package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A load is 32 clients, spread over some hosts, that each send one request after another.
type load struct {
	host  func(int) string
	hosts int
	// secure has them speak TLS, and once has them make a connection for each request.
	secure, once bool
}

// rate returns the answers a second.
func (l load) rate(ctx context.Context, p *process, span time.Duration) float64 {
	answers, took := l.run(ctx, p, span)
	return float64(answers) / took.Seconds()
}

// run sends requests for about a span of time. Connections that are kept are made before that begins.
func (l load) run(ctx context.Context, p *process, span time.Duration) (answers int64, took time.Duration) {
	const clients = 32
	var asks []func() error
	for i := range clients {
		name := l.host(i * l.hosts / clients)
		if l.once {
			asks = append(asks, func() error { return l.askOnce(ctx, p, name) })
			continue
		}
		c := must(l.connect(ctx, p, name))
		defer c.close()
		asks = append(asks, c.ask)
	}

	var answered atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for _, ask := range asks {
		group.Go(func() error {
			for time.Since(began) < span {
				if err := ask(); err != nil {
					return err
				}
				answered.Add(1)
			}
			return nil
		})
	}
	check(group.Wait())
	return answered.Load(), time.Since(began)
}

func (l load) askOnce(ctx context.Context, p *process, name string) error {
	c, err := l.connect(ctx, p, name)
	if err != nil {
		return err
	}
	defer c.close()
	return c.ask()
}

func (l load) connect(ctx context.Context, p *process, name string) (*loadClient, error) {
	var conn net.Conn
	var err error
	if l.secure {
		dialer := tls.Dialer{Config: tlsConfig(name)}
		conn, err = dialer.DialContext(ctx, "tcp", p.secureAddress)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", p.address)
	}
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	request := "GET / HTTP/1.1\r\nHost: " + name + "\r\n\r\n"
	return &loadClient{conn: conn, request: []byte(request), buffer: make([]byte, 4096)}, nil
}

// tlsConfig resumes no session, and has a key exchange that every contender knows.
func tlsConfig(name string) *tls.Config {
	return &tls.Config{
		ServerName:         name,
		MinVersion:         tls.VersionTLS13,
		CurvePreferences:   []tls.CurveID{tls.X25519},
		InsecureSkipVerify: true, //nolint:gosec // the certificates are the run's own, and only the choice of one is checked
		VerifyConnection:   func(s tls.ConnectionState) error { return s.PeerCertificates[0].VerifyHostname(name) },
	}
}

// A loadClient parses next to nothing, since it shares the cores with what it measures.
type loadClient struct {
	conn            net.Conn
	request, buffer []byte
}

func (c *loadClient) ask() error {
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	// The body is a port, so the answer is whole five bytes after its blank line.
	for n := 0; n < 9 || !bytes.Equal(c.buffer[n-9:n-5], []byte("\r\n\r\n")); {
		more, err := c.conn.Read(c.buffer[n:])
		n += more
		if err != nil || n > 12 && !bytes.HasPrefix(c.buffer, []byte("HTTP/1.1 200")) {
			return fmt.Errorf("%s answered %q: %v", c.conn.RemoteAddr(), c.buffer[:n], err) //nolint:errorlint // err may be nil
		}
	}
	return nil
}

func (c *loadClient) close() { _ = c.conn.Close() }
