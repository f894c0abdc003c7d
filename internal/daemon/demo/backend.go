package demo

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/lb"
)

// A backend answers with its name, after a little work.
type backend struct {
	name, address string
	server        *http.Server
	listener      net.Listener
}

func (b *backend) selector() lb.Selector { return lb.Selector{Service: service, ID: b.name} }

func (b *backend) start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", b.address)
	if err != nil {
		return err
	}
	answer := func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * time.Millisecond)
		_, _ = io.WriteString(w, b.name)
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(answer)}
	b.address = listener.Addr().String()
	b.listener = listener
	b.server = server
	go func() { _ = server.Serve(listener) }()
	return nil
}

// kill drops every connection at once, as SIGKILL would.
func (b *backend) kill() {
	traffic.FreePort(b.listener)
	_ = b.server.Close()
}
