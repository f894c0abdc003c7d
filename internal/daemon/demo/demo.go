// Package demo restarts backends under load, on real HAProxy.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/lbctl/lbctl/admin"
	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

const (
	service   = "shop"
	timeLimit = time.Hour
)

type demo struct {
	out        io.Writer
	controller *lb.Controller
	backends   []*backend
	load       *traffic.Load
	// stepTime is the time that each step stays on screen.
	stepTime time.Duration
}

// Run plays the demo. It fails if any request does. With stay, it then goes on behind a dashboard.
func Run(ctx context.Context, out io.Writer, haproxy string, stay bool) (err error) {
	dir, err := os.MkdirTemp("", "lbctl-demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	d := &demo{out: out, stepTime: 400 * time.Millisecond}
	shop := lb.Service{Name: service, Routes: []lb.Route{{}}, Health: lb.Health{Path: "/healthz"}}
	for i, name := range []string{"shop-1", "shop-2", "shop-3"} {
		b := &backend{name: name, address: "127.0.0.1:0"}
		if err := b.start(ctx); err != nil {
			return err
		}
		defer b.kill()
		d.backends = append(d.backends, b)
		shop.Endpoints = append(shop.Endpoints, lb.Endpoint{
			ID:      name,
			Address: b.address,
			Node:    []string{"host-a", "host-b"}[i%2],
		})
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}

	d.controller, err = lb.New(lb.Config{
		StateDir:  dir,
		HAProxy:   lb.HAProxy{Binary: haproxy},
		Listeners: []lb.Listener{{Name: "web", Bind: address}},
		Services:  []lb.Service{shop},
	})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error)
	go func() { stopped <- d.controller.Run(running) }()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	if err := d.play(ctx, address); err != nil || !stay {
		return err
	}
	return d.stay(ctx, address)
}

// freeAddress returns a loopback address on which nothing listens.
func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer traffic.FreePort(listener)
	return listener.Addr().String(), nil
}

// stay serves the dashboard, and restarts a backend now and then so that there is something to see.
func (d *demo) stay(ctx context.Context, address string) error {
	listener, err := httpapi.ListenTCP(ctx, config.Admin{Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	token := rand.Text()
	handler := admin.Handler(d.controller, admin.Options{Token: token})
	served := make(chan error)
	go func() { served <- httpapi.Serve(ctx, listener, handler) }()
	d.printf("\nThe dashboard is at http://%s/#token=%s\nPress Ctrl-C to stop.\n", listener.Addr(), token)

	d.out = io.Discard
	d.stepTime = 3 * time.Second
	d.load = traffic.Start(address, 8, 20*time.Millisecond, timeLimit)
	defer d.load.Stop()
	for i := 0; ; i++ {
		select {
		case err := <-served:
			return err
		case <-time.After(d.stepTime):
		}
		b := d.backends[i%len(d.backends)]
		if found, _ := d.controller.Endpoints(b.selector()); len(found) > 0 && found[0].State == lb.Serving {
			_ = d.restart(ctx, b) // whoever has the dashboard may get in its way
		}
	}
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
	result, err := d.controller.Drain(ctx, b.selector(), lb.DrainOptions{Caller: "the demo"})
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
	if _, err := d.controller.ApplyContext(ctx, lb.Event{Type: lb.Start, Service: service, ID: b.name}); err != nil {
		return err
	}
	if err := d.controller.WaitServing(ctx, b.selector()); err != nil {
		return err
	}
	d.show("start " + b.name)
	return nil
}

// show lets traffic flow for one step, and prints each backend's state and request count.
func (d *demo) show(step string) {
	time.Sleep(d.stepTime)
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
