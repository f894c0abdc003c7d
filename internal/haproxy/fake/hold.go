package fake

import (
	"path"
	"time"

	"github.com/lbctl/lbctl/internal/hold"
	"github.com/lbctl/lbctl/internal/inventory"
)

// longestHold is when the script ends a hold by itself.
const longestHold = 3 * time.Second

// OfferHold implements [haproxy.Host].
func (h *HAProxy) OfferHold() {
	defer h.lock()()
	h.holdFile = hold.OpenFile
}

// Hold implements [haproxy.Host].
func (h *HAProxy) Hold([]string) bool {
	defer h.lock()()
	if h.holdFile == "" {
		return false
	}
	h.holdFile = hold.ShutFile
	return true
}

// WithdrawHold implements [haproxy.Host].
func (h *HAProxy) WithdrawHold() {
	defer h.lock()()
	h.holdFile = ""
}

// takeHoldFile does what the script does just before a worker serves.
func (h *HAProxy) takeHoldFile(w *worker) {
	if w.variables[inventory.LuaVariable] == "" {
		return
	}
	if h.holdFile == hold.ShutFile {
		w.maps[path.Join(w.dir, hold.Map)] = [][2]string{{hold.Key, "yes"}}
	}
	h.holdFile = ""
}

// isHolding reports whether the worker keeps new requests waiting.
func (w *worker) isHolding() bool {
	_, held := w.lookUp(hold.Map, hold.Key)
	return held && time.Since(w.ready) < longestHold
}
