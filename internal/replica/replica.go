// Package replica has the entries of a fleet's log, and the file of a backup. Their JSON is stored.
package replica

import (
	"context"
	"encoding/json"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/lb/spec"
)

// Wait returns once an entry has had its effect on HAProxy. The result is for a drain.
type Wait func(ctx context.Context, progress func(drain.Result)) (drain.Result, error)

// Position is a place in a fleet's log.
type Position struct {
	// Lineage is random, and is chosen by whoever begins a log.
	Lineage  string `json:"lineage"`
	Sequence uint64 `json:"sequence"`
	// Mark is random, and tells the entry from any other that has had its Sequence.
	Mark string `json:"mark"`
}

// Await is something to wait for, beyond HAProxy's having a change.
type Await string

// What can be awaited.
const (
	Drained Await = "drained" // the end of the event's drain or hold
	Serving Await = "serving" // the endpoints that the event names, for its timeout; it is not applied
)

// Mode is a way to take a State.
type Mode string

// The modes.
const (
	Exactly  Mode = ""         // all else that is shared goes
	Override Mode = "override" // its rows win, and no row goes
	Fill     Mode = "fill"     // only the rows that are missing
)

// Fleet is what a Controller needs of one, to order certificates for all, and to deploy.
type Fleet interface {
	// Lock is as in [acme.Store].
	Lock(ctx context.Context, name string) (unlock func(), err error)
	// Share adds an entry to the log, and then waits for the members that can be heard to have it.
	Share(context.Context, Entry) error
	// ShareWithAll is Share, and fails unless every member has had the entry's effect.
	ShareWithAll(context.Context, Entry) error
}

// Entry is one change that a fleet shares. Its JSON is stored in etcd.
type Entry struct {
	Position
	Time   time.Time `json:"time"`
	Caller string    `json:"caller,omitempty"`
	Cause  string    `json:"cause,omitempty"`

	Events []spec.Event `json:"events,omitempty"`
	// Await, if set, is what the Wait is for. Events then has one event.
	Await Await `json:"await,omitempty"`

	// Owner is whose rows Snapshot replaces.
	Owner    string         `json:"owner,omitempty"`
	Snapshot *spec.Snapshot `json:"snapshot,omitempty"`

	ACME acme.Change `json:"acme,omitzero"`

	// These are for a deploy. Releases takes the place of those that its service had.
	Trial    *TrialStep `json:"trial,omitempty"`
	Releases *Releases  `json:"releases,omitempty"`

	// Join and Retire name a member.
	Join   string `json:"join,omitempty"`
	Retire string `json:"retire,omitempty"`

	// State is from Export, and Mode says how to take it.
	State json.RawMessage `json:"state,omitempty"`
	Mode  Mode            `json:"mode,omitempty"`
	// Backup is a State that an operator restores. It leaves the members as they are.
	Backup json.RawMessage `json:"backup,omitempty"`
}
