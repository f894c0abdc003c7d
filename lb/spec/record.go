package spec

import (
	"strings"
	"time"
)

// Record is one thing that happened.
type Record struct {
	// Sequence numbers the records, from 1 and without gaps.
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	// Revision is the revision of the change, if it was one.
	Revision Revision `json:"revision,omitempty"`
	Kind     Kind     `json:"kind"`
	// Service, ID and Owner name the row that it is about, if any.
	Service string `json:"service,omitempty"`
	ID      string `json:"id,omitempty"`
	Owner   string `json:"owner,omitempty"`
	// Caller and Cause are who asked for it and why.
	Caller string `json:"caller,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Message is one line.
	Message string `json:"message,omitempty"`
}

// Kind is the kind of a [Record]. Later releases may add kinds.
type Kind string

// The kinds of record.
const (
	KindAdded      Kind = "added"
	KindReadded    Kind = "re-added"
	KindChanged    Kind = "changed" // address, node or weight
	KindDraining   Kind = "draining"
	KindDrained    Kind = "drained" // a drain ended; Message begins with its outcome
	KindUnready    Kind = "unready" // its owner says that it is not fit for traffic
	KindReady      Kind = "ready"   // its owner says for the first time that it is
	KindStopped    Kind = "stopped"
	KindRemoved    Kind = "removed" // an endpoint or, with no ID, a service
	KindHeld       Kind = "held"
	KindReleased   Kind = "released"
	KindLate       Kind = "late"       // an event about an earlier run was ignored
	KindUp         Kind = "up"         // its health check began to pass, or its ejection ended
	KindDown       Kind = "down"       // its health check began to fail, or it was ejected
	KindDefined    Kind = "defined"    // a service was added or changed
	KindRejected   Kind = "rejected"   // HAProxy refused a service, or the listeners
	KindConfigured Kind = "configured" // the listeners or settings changed
	KindStarted    Kind = "started"    // HAProxy was started or adopted
	KindReloaded   Kind = "reloaded"   // Message is the reason
	KindRepaired   Kind = "repaired"   // the audit corrected live state; Message has before and after
	KindProblem    Kind = "problem"
	KindCleared    Kind = "cleared" // a problem ended
	KindLost       Kind = "lost"    // a watcher fell behind, and missed records
)

// String returns what happened, in one line: "re-added shop/a: generation 2 at ...".
func (r Record) String() string {
	line := strings.TrimSpace(string(r.Kind) + " " + strings.TrimSuffix(r.Service+"/"+r.ID, "/"))
	if r.Message != "" {
		line += ": " + r.Message
	}
	return line
}
