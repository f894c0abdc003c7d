// Package carry takes across a reload what an HAProxy worker knows and its successor cannot be told in a file:
//
//   - [Streaks]: how many health checks in a row have gone against a server's state
//   - [Ramps]: how far a slow start has come
//   - [Load]: what the old workers still have in flight, which counts towards maxconn and leastconn
//
// The package does no I/O and reads no clock. It is given what workers show, and says what to
// tell the current one. The zero value of each type is ready, and is for one goroutine at a time.
package carry

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/render"
)

// Find returns the named one of some servers, which must be in order.
func Find(servers []render.Server, name string) (render.Server, bool) {
	i, ok := Index(servers, name)
	if !ok {
		return render.Server{}, false
	}
	return servers[i], true
}

// Index is [Find] for its place.
func Index(servers []render.Server, name string) (int, bool) {
	return slices.BinarySearchFunc(servers, name, func(s render.Server, name string) int {
		return strings.Compare(s.Name, name)
	})
}

// SameRun reports whether two servers of one name stand for the same process, and are both out of maintenance.
func SameRun(a, b render.Server) bool {
	return a.Address == b.Address && a.Generation == b.Generation && a.Admin != render.Maint && b.Admin != render.Maint
}
