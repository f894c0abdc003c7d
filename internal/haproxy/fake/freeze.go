package fake

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
)

// stallLimit is how long an exchange with a frozen process lasts.
const stallLimit = 10 * time.Second

// Freeze makes a process stop answering, and has the kernel show it as given, until thaw is called.
func (h *HAProxy) Freeze(pid int, shown haproxy.Activity) (thaw func()) {
	defer h.lock()()
	h.frozen[pid] = shown
	return func() {
		defer h.lock()()
		delete(h.frozen, pid)
	}
}

// isFrozen reports whether an exchange would meet a frozen process.
func (h *HAProxy) isFrozen(to haproxy.Target) bool {
	defer h.lock()()
	_, master := h.frozen[h.master]
	_, worker := h.frozen[int(to)]
	if to == haproxy.Current {
		_, worker = h.frozen[h.current().pid]
		return worker
	}
	return master || worker
}

// awaitThaw returns nil once an exchange would be answered.
func (h *HAProxy) awaitThaw(ctx context.Context, to haproxy.Target) error {
	began := time.Now()
	for h.isFrozen(to) {
		if time.Since(began) >= stallLimit {
			return os.ErrDeadlineExceeded
		}
		if !wake.Pause(ctx, 10*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Probe implements [haproxy.Host].
func (h *HAProxy) Probe(ctx context.Context, to haproxy.Target) {
	for h.isFrozen(to) && ctx.Err() == nil {
		wake.Pause(ctx, 10*time.Millisecond)
	}
}

// Inspect implements [haproxy.Host].
func (h *HAProxy) Inspect(pid int) haproxy.Activity {
	defer h.lock()()
	if shown, ok := h.frozen[pid]; ok {
		return shown
	}
	return haproxy.Activity{Known: true}
}

// Kill implements [haproxy.Host].
func (h *HAProxy) Kill(pids ...int) error {
	defer h.lock()()
	for _, pid := range pids {
		delete(h.frozen, pid)
	}
	h.workers = slices.DeleteFunc(h.workers, func(w *process) bool { return slices.Contains(pids, w.pid) })
	if slices.Contains(pids, h.master) {
		h.master = 0
		h.loading = nil
	}
	return nil
}
