package fake

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// masterAnswers is false up to 3.0 while a config loads.
func (h *HAProxy) masterAnswers() bool {
	return h.master != 0 && (h.loading == nil || h.Version >= "3.2")
}

func (h *HAProxy) showProcesses() string {
	workers := h.workers
	if h.loading != nil {
		workers = slices.Concat([]*process{h.loading}, workers)
	}
	list := fmt.Sprintf("%d master %d [failed: %d] 0d %s-fake", h.master, h.attempts, oneIf(h.failed), h.Version)
	for age, w := range workers {
		list += fmt.Sprintf("\n%d worker %d 0d %s-fake", w.pid, age, h.Version)
	}
	return list
}

// reload answers at once on 2.6, and from 3.0 on when the config has loaded.
func (h *HAProxy) reload() ([]string, error) {
	unlock := h.lock()
	answers := h.masterAnswers()
	busy := h.loading != nil
	if answers && !busy {
		h.counts.Changes++
		h.attempts++
		h.failed = false
		h.beginLoad(h.failNext > 0)
		h.failNext = max(h.failNext-1, 0)
	}
	unlock()
	switch {
	case !answers:
		return nil, errRefused
	case busy:
		return []string{"Success=0\n--\nAnother reload is still in progress."}, nil
	case h.Version < "3.0":
		return []string{""}, nil
	}
	time.Sleep(h.LoadTime)
	defer h.lock()()
	if h.failed {
		return []string{"Success=0\n--"}, nil
	}
	return []string{"Success=1\n--"}, nil
}

// beginLoad reads the installed files into a worker, which takes over after LoadTime unless it is to fail.
func (h *HAProxy) beginLoad(fail bool) {
	h.lastPID++
	w := h.newWorker(h.lastPID, time.Now().Add(h.LoadTime))
	w.doomed = fail || bytes.Contains(h.installed.Config, []byte(BadKeyword))
	for _, address := range w.binds {
		if h.taken[address] {
			w.doomed = true
			h.faults.Stalls += min(len(h.workers), 1)
		}
	}
	h.loading = w
}

// advance lets all happen that is due by a time.
func (h *HAProxy) advance(now time.Time) {
	if w := h.loading; w != nil && !w.ready.After(now) {
		h.runChecks(w.ready)
		h.endLoad(w)
	}
	h.runChecks(now)
	h.workers = slices.DeleteFunc(h.workers, func(w *process) bool { return w.old && len(w.sessions) == 0 && w.pins == 0 })
}

func (h *HAProxy) endLoad(next *process) {
	h.loading = nil
	h.failed = next.doomed
	if next.doomed {
		if len(h.workers) == 0 {
			h.master = 0
		}
		return
	}
	if len(h.workers) > 0 {
		h.workers[0].old = true
	}
	h.takeParkFile(next)
	if !next.isParking() {
		h.faults.Revivals += revivals(h.current(), next)
	}
	h.counts.Loads++
	h.workers = slices.Insert(h.workers, 0, next)
}

func revivals(old, next *process) (n int) {
	for service, servers := range next.backends {
		for name, is := range servers {
			was := old.backends[old.backendOf(service)][name]
			if was != nil && is.address == was.address && was.down && was.judged && is.serving() {
				n++
			}
		}
	}
	return n
}
