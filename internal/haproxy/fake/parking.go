package fake

import (
	"path"
	"time"

	"github.com/lbctl/lbctl/internal/worker"
)

// longestParking is when the script ends the parking by itself.
const longestParking = 3 * time.Second

// OfferParking implements [haproxy.Host].
func (h *HAProxy) OfferParking() {
	defer h.lock()()
	h.parkFile = worker.LoadingFile
}

// Park implements [haproxy.Host].
func (h *HAProxy) Park([]string) bool {
	defer h.lock()()
	if h.parkFile == "" {
		return false
	}
	h.parkFile = worker.ParkFile
	return true
}

// WithdrawParking implements [haproxy.Host].
func (h *HAProxy) WithdrawParking() {
	defer h.lock()()
	h.parkFile = ""
}

// takeParkFile does what the script does just before a worker serves.
func (h *HAProxy) takeParkFile(w *process) {
	if w.variables[worker.LuaVariable] == "" {
		return
	}
	if h.parkFile == worker.ParkFile {
		w.maps[path.Join(w.dir, worker.ParkMap)] = [][2]string{{worker.ParkKey, "yes"}}
	}
	h.parkFile = ""
}

// isParking reports whether the worker keeps new requests waiting.
func (w *process) isParking() bool {
	_, parked := w.lookUp(worker.ParkMap, worker.ParkKey)
	return parked && time.Since(w.ready) < longestParking
}
