// Package watch tells when files may have changed.
package watch

import (
	"context"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// quiet is how long a folder must go unwritten, so that a save in several steps is seen whole.
	quiet = 100 * time.Millisecond
	// poll covers what events miss: the targets of symlinks, network mounts, a folder that was replaced.
	poll = 2 * time.Second
)

// Folder calls look soon after anything in a folder changes, and every two
// seconds besides, until ctx ends. It watches the folder and not its files,
// since editors and Kubernetes replace a file where others write to it.
func Folder(ctx context.Context, folder string, look func()) {
	var events <-chan fsnotify.Event
	var faults <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err == nil { // otherwise it only polls
		defer func() { _ = watcher.Close() }()
		_ = watcher.Add(folder)
		events = watcher.Events
		faults = watcher.Errors
	}
	timer := time.NewTimer(quiet)
	defer timer.Stop()
	last := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-faults:
		case <-events:
			if time.Since(last) < 2*poll { // a busy neighbour must not put the look off for ever
				timer.Reset(quiet)
			}
		case <-timer.C:
			if watcher != nil {
				_ = watcher.Add(folder)
			}
			look()
			last = time.Now()
			timer.Reset(poll)
		}
	}
}

// Settle waits for a save in several steps to end.
func Settle(ctx context.Context) { wake.Pause(ctx, 2*quiet) }
