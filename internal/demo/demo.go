// Package demo restarts backends under load, on real HAProxy.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/port"
	"github.com/lbctl/lbctl/internal/traffic"
	"github.com/lbctl/lbctl/lb"
)

const (
	service = "shop"
	// beat is the time that each step stays on screen.
	beat = 400 * time.Millisecond
)

type demo struct {
	out        io.Writer
	controller *lb.Controller
	backends   []*backend
	load       *traffic.Load
}

// Run plays the demo. It fails if any request does.
func Run(ctx context.Context, out io.Writer, haproxy string) (err error) {
	dir, err := os.MkdirTemp("", "lbctl-demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	d := &demo{out: out}
	shop := lb.Service{Name: service, Routes: []lb.Route{{}}, Health: lb.Health{Path: "/healthz"}}
	for _, name := range []string{"shop-1", "shop-2", "shop-3"} {
		b := &backend{name: name, address: "127.0.0.1:0"}
		if err := b.start(ctx); err != nil {
			return err
		}
		defer b.kill()
		d.backends, shop.Endpoints = append(d.backends, b), append(shop.Endpoints, lb.Endpoint{ID: name, Address: b.address})
	}
	front := &backend{address: "127.0.0.1:0"} // only to find a free port
	if err := front.start(ctx); err != nil {
		return err
	}
	front.kill()

	d.controller, err = lb.New(lb.Config{
		StateDir: dir, HAProxy: lb.HAProxy{Binary: haproxy},
		Listeners: []lb.Listener{{Name: "web", Bind: front.address}}, Services: []lb.Service{shop},
	})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error)
	go func() { stopped <- d.controller.Run(running) }()
	defer func() { stop(); err = errors.Join(err, <-stopped) }()

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return d.play(ctx, front.address)
}

func (d *demo) play(ctx context.Context, address string) error {
	for _, b := range d.backends {
		if err := d.controller.WaitServing(ctx, b.selector()); err != nil {
			return err
		}
	}
	d.printf("HAProxy %s is balancing three backends at http://%s\n", d.controller.Status().HAProxy.Version, address)
	d.printf("Eight keep-alive clients send GETs and POSTs, and never retry.\n\n%-26s", "")
	for _, b := range d.backends {
		d.printf("%-17s", b.name)
	}
	d.printf("failed\n")

	d.load = traffic.Start(address, 8, 5*time.Millisecond, 2*time.Minute)
	defer d.load.Stop()
	d.show("steady")
	for _, b := range d.backends {
		if err := d.restart(ctx, b); err != nil {
			return err
		}
	}
	before := d.load.Tally()
	d.show("steady")
	tally := d.load.Stop()
	d.printf("\n%d restarts, %d forced reloads, %d requests, %d failed requests\n",
		len(d.backends), d.controller.Status().HAProxy.Reloads, tally.Sent, tally.Failed)
	for _, b := range d.backends {
		if tally.Answers[b.name] == before.Answers[b.name] {
			return fmt.Errorf("%s got no traffic after its restart", b.name)
		}
	}
	if tally.Failed > 0 {
		return fmt.Errorf("%d requests failed, the first %s", tally.Failed, tally.FirstFailure)
	}
	return nil
}

func (d *demo) restart(ctx context.Context, b *backend) error {
	result, err := d.controller.Drain(ctx, b.selector(), lb.DrainOptions{})
	if err != nil {
		return err
	}
	if result.Outcome != drain.Finished {
		return fmt.Errorf("the drain of %s ended as %s", b.name, result.Outcome)
	}
	b.kill()
	d.show("drain and kill " + b.name)
	if err := b.start(ctx); err != nil {
		return err
	}
	if _, err := d.controller.Apply(lb.Event{Type: lb.Start, Service: service, ID: b.name}); err != nil {
		return err
	}
	if err := d.controller.WaitServing(ctx, b.selector()); err != nil {
		return err
	}
	d.show("start " + b.name)
	return nil
}

// show lets traffic flow for a beat, and prints each backend's state and request count.
func (d *demo) show(step string) {
	time.Sleep(beat)
	tally := d.load.Tally()
	d.printf("%-26s", step)
	for _, e := range d.controller.Status().Services[0].Endpoints {
		d.printf("%-9s%5d   ", e.State, tally.Answers[e.ID])
	}
	d.printf("%6d\n", tally.Failed)
}

func (d *demo) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(d.out, format, args...)
}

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
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * time.Millisecond)
		_, _ = io.WriteString(w, b.name)
	})}
	b.address, b.listener, b.server = listener.Addr().String(), listener, server
	go func() { _ = server.Serve(listener) }()
	return nil
}

// kill drops every connection at once, as SIGKILL would.
func (b *backend) kill() {
	port.Free(b.listener)
	_ = b.server.Close()
}
