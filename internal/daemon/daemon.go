// Package daemon joins a Controller to its config file, its HTTP API and its fleet.
package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/watch"
	"github.com/lbctl/lbctl/lb"
)

// Run serves the config file at path until ctx ends. It reads the file again
// when it changes, and at each value from reread.
func Run(ctx context.Context, path string, log *logrus.Logger, reread <-chan os.Signal) error {
	boundGarbage(ctx)
	out := shield(log)
	defer out.flush()
	k, err := open(path, log)
	if err != nil {
		return err
	}
	k.output = out
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	api := &httpapi.API{Controller: k.controller, Daemon: k}
	api.Fleet, err = newMember(k.controller, k.fleet)
	if err == nil {
		err = k.serve(ctx, group, api)
	}
	if err != nil {
		cancel()
		return errors.Join(err, group.Wait(), k.controller.Close())
	}

	cancelNotice := context.AfterFunc(ctx, func() { notify("STOPPING=1") })
	defer cancelNotice()

	group.Go(func() error { return k.controller.Run(ctx) })
	if api.Fleet != nil {
		group.Go(func() error { return api.Fleet.Run(ctx) })
	}
	group.Go(func() error {
		watch.Folder(ctx, filepath.Dir(path), func() { k.read(ctx, false) })
		return nil
	})
	group.Go(func() error {
		announceReady(ctx, k.controller, k.attached)
		returnMemory(ctx)
		return nil
	})
	group.Go(func() error {
		feedWatchdog(ctx, k.controller.Alive)
		return nil
	})
	for {
		select {
		case <-reread:
			k.read(ctx, true)
		case <-ctx.Done():
			return group.Wait()
		}
	}
}

// serve starts the API on its socket and on the ports that are configured.
func (k *keeper) serve(ctx context.Context, group *errgroup.Group, api *httpapi.API) error {
	c := k.admin
	handler := api.Handler()
	if c.Listen != "" {
		tokens, err := httpapi.TokensOf(c)
		if err != nil {
			return err
		}
		port, err := httpapi.ListenTCP(ctx, c)
		if err != nil {
			return err
		}
		scheme := "http"
		if c.TLS.CertFile != "" {
			scheme = "https"
		}
		k.log.Infof("the dashboard is at %s://%s/", scheme, c.Listen)
		group.Go(func() error { return httpapi.Serve(ctx, port, httpapi.Guard(tokens, handler)) })
	}
	if k.metrics.Listen != "" {
		port, err := new(net.ListenConfig).Listen(ctx, "tcp", k.metrics.Listen)
		if err != nil {
			return &lb.FieldError{Field: "metrics.listen", Err: err}
		}
		group.Go(func() error { return httpapi.Serve(ctx, port, httpapi.OnlyMetrics(handler)) })
	}
	socket := config.Socket(k.stateDir)
	listener, err := httpapi.ListenUnix(ctx, socket)
	if err != nil {
		return err
	}
	group.Go(func() error { return httpapi.ServeUnix(ctx, socket, listener, handler) })
	return nil
}

// announceReady tells systemd once HAProxy is serving.
func announceReady(ctx context.Context, controller *lb.Controller, attached bool) {
	if attached { // that HAProxy's unit may be waiting for ours, and needs only our file
		timer := time.AfterFunc(3*time.Second, func() { notify("READY=1") })
		defer timer.Stop()
	}
	if err := controller.Wait(ctx, 0); err != nil {
		return
	}
	notify("READY=1")
}
