package reconcile

import (
	"iter"
	"net/netip"
	"strings"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/set"
)

// Report is what the loop publishes after each pass. It is not changed afterwards.
type Report struct {
	// Ready is whether HAProxy has been confirmed to serve the first state.
	Ready bool
	// Seen is the last revision that the loop has taken. It and all before it are live
	// but for those in Open, whose value is a [ReloadError], a [RefusalError], or nil.
	Seen uint64
	Open map[uint64]error
	// Foreign is whether HAProxy was adopted with another config, and has yet to be reloaded.
	Foreign bool
	// Absent holds the services whose backend HAProxy does not have yet.
	Absent set.Set[string]
	// Behind has the absent services, and the services whose servers the socket is failing to change.
	Behind  set.Set[string]
	HAProxy Status
	// Workers has their process ids, newest first.
	Workers []int
	// AwaitsChecks is whether a server that has just come in still waits for its health check to decide.
	AwaitsChecks bool
	// Binds are the addresses that HAProxy listens on for us.
	Binds []netip.AddrPort
	// Vacancies are for [Forecast].
	Vacancies Vacancies
	// Trouble is why HAProxy cannot be reached.
	Trouble error
}

// Status describes the running HAProxy. All but Reloads are zero while there is none.
type Status struct {
	Version        string
	Master, Worker int
	OldWorkers     int
	Reloads        int
	// PendingReload is why the config needs a reload. It leaves out the re-adds.
	PendingReload string
}

// IsLive reports whether HAProxy is confirmed to have a change.
func (r Report) IsLive(revision uint64) bool {
	_, open := r.Open[revision]
	return r.Ready && revision <= r.Seen && !open
}

// Serving reports whether HAProxy has served the first state, and can be reached.
func (r Report) Serving() bool { return r.Ready && r.Trouble == nil }

// ReloadError is why the reload that a change needs has failed.
type ReloadError struct{ Cause error }

func (e ReloadError) Error() string {
	return "reload failed, and the last good config is serving: " + e.Cause.Error()
}

func (e ReloadError) Unwrap() error { return e.Cause }

// RefusalError has a line for each service of a change that HAProxy refused.
type RefusalError struct{ Reasons []string }

func (e RefusalError) Error() string { return strings.Join(e.Reasons, "\n") }

// ForcedReason names the first few re-adds that await a reload, or is empty.
func ForcedReason(readds iter.Seq[Readd]) string {
	return prose.Few(func(yield func(string) bool) {
		for r := range readds {
			if !yield(r.Name + " was re-added") {
				return
			}
		}
	})
}
