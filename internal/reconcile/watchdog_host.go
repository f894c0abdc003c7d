package reconcile

import (
	"context"
	"errors"
	"os"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// A watchedHost tells the watchdog of each wait for HAProxy, and gives up on a process that is silent.
type watchedHost struct {
	haproxy.Host
	watchdog *watchdog
}

func (h watchedHost) Exchange(ctx context.Context, to haproxy.Target, lines ...string) ([]string, error) {
	return h.watch(ctx, to, func(ctx context.Context) ([]string, error) { return h.Host.Exchange(ctx, to, lines...) })
}

func (h watchedHost) Sift(ctx context.Context, keep haproxy.Sieve, lines ...string) ([]string, error) {
	return h.watch(ctx, haproxy.Current, func(ctx context.Context) ([]string, error) { return h.Host.Sift(ctx, keep, lines...) })
}

func (h watchedHost) watch(
	ctx context.Context, to haproxy.Target, exchange func(context.Context) ([]string, error),
) ([]string, error) {
	ctx, done := h.watchdog.wait(ctx, to)
	defer done()
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	replies, err := exchange(ctx)
	if err == nil {
		h.watchdog.hear(to)
	}
	return replies, err
}

func (h watchedHost) Pin(ctx context.Context) (haproxy.Pin, error) {
	ctx, done := h.watchdog.wait(ctx, haproxy.Current)
	defer done()
	return h.Host.Pin(ctx)
}

func (h watchedHost) BaseConfig(ctx context.Context) *worker.BaseConfig {
	ctx, done := h.watchdog.wait(ctx, haproxy.Master, haproxy.Current)
	defer done()
	return h.Host.BaseConfig(ctx)
}

func (h watchedHost) Retire(ctx context.Context, pid int) error {
	ctx, done := h.watchdog.wait(ctx, haproxy.Target(pid))
	defer done()
	return h.Host.Retire(ctx, pid)
}

func (h watchedHost) Check(ctx context.Context, files render.Files) error {
	ctx, done := h.watchdog.wait(ctx)
	defer done()
	return h.Host.Check(ctx, files)
}

// isSilence reports whether an exchange ended for want of an answer.
func isSilence(err error) bool {
	return errors.Is(err, haproxy.ErrSilent) || errors.Is(err, os.ErrDeadlineExceeded)
}
