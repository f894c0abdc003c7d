// Package daemon joins a Controller to its config file and its HTTP API.
package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/admin"
	"github.com/lbctl/lbctl/internal/config"
	"github.com/lbctl/lbctl/internal/watch"
	"github.com/lbctl/lbctl/lb"
)

type daemon struct {
	path       string
	log        logrus.FieldLogger
	controller *lb.Controller

	mu      sync.Mutex
	file    watch.File
	sources sources
	// fault is why the file, as it was last read, is not in force.
	fault error
}

// Run serves the config file at path until ctx ends. It reads the file again
// when it changes, and at each value from reread.
func Run(ctx context.Context, path string, log logrus.FieldLogger, reread <-chan os.Signal) error {
	d := &daemon{path: path, log: log, file: watch.File{Path: path}, sources: sources{}}
	data, err := config.Read(path)
	if err != nil {
		return err
	}
	d.file.Saw(data)
	file, err := config.Parse(path, data)
	if err != nil {
		return err
	}
	file.Logger = log
	warn(log, file)
	controller, err := lb.New(d.sources.complete(file))
	if err != nil {
		return err
	}
	listener, err := admin.ListenUnix(ctx, config.Socket(file.StateDir))
	if err != nil {
		return errors.Join(err, controller.Close())
	}
	d.controller = controller
	api := &admin.API{Controller: controller, Problems: d.problems}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return controller.Run(ctx) })
	group.Go(func() error { return admin.Serve(ctx, listener, api.Handler()) })
	group.Go(func() error {
		watch.Folder(ctx, filepath.Dir(path), func() { d.read(false) })
		return nil
	})
	group.Go(func() error {
		if controller.Wait(ctx, 0) == nil && os.Getenv("GOGC") == "" {
			// Once the start is behind it, the daemon allocates little: trade some time for memory.
			debug.SetGCPercent(60)
			debug.FreeOSMemory()
		}
		return nil
	})
	for {
		select {
		case <-reread:
			d.read(true)
		case <-ctx.Done():
			return group.Wait()
		}
	}
}

// read applies the config file if it has changed, or if always is set.
func (d *daemon) read(always bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if always {
		d.file = watch.File{Path: d.path}
	}
	data, changed, err := d.file.Poll(config.Read)
	if !changed {
		return
	}
	if err == nil {
		err = d.apply(data)
	}
	if d.fault = err; err != nil && !errors.Is(err, lb.ErrClosed) {
		d.log.Errorf("the config file is ignored, and the last good one stays in force: %v", err)
	}
}

func (d *daemon) apply(data []byte) error {
	file, err := config.Parse(d.path, data)
	if err != nil {
		return err
	}
	warn(d.log, file)
	if _, err := d.controller.Configure(d.sources.complete(file)); !errors.Is(err, lb.ErrRejected) { // which the Controller reports
		return err
	}
	return nil
}

// warn gives the lines of the faults that the Controller will reject alone.
func warn(log logrus.FieldLogger, file config.File) {
	if file.Rejected != nil {
		log.Error(file.Rejected)
	}
}

func (d *daemon) problems() []lb.Problem {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault == nil {
		return nil
	}
	return []lb.Problem{{Kind: lb.ProblemRejected, Subject: d.path, Message: strings.ReplaceAll(d.fault.Error(), "\n", "; ")}}
}
