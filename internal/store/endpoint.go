package store

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

const defaultWeight = 100

func isEnding(p spec.Phase) bool { return p == spec.PhaseDraining || p == spec.PhaseStopped }

// An Endpoint is what is known of one (service, id, owner). Its flags come last, where they take the least memory.
type Endpoint struct {
	Service string `json:"service"`
	Owner   string `json:"owner"`
	spec.Endpoint
	// Reported is the run that the owner's last snapshot named. An event may have named a later one.
	Reported string `json:"reported,omitempty"`

	// Server is HAProxy's name for it, and Target is where HAProxy connects.
	Server string         `json:"server"`
	Target netip.AddrPort `json:"target,omitzero"`
	// Slot is the one that it has, or last had, in a backend of the user's own.
	Slot string `json:"slot,omitempty"`
	// Unresolved is why it has no Target.
	Unresolved string `json:"unresolved,omitempty"`
	// Claimed is when it last showed that Target is its own.
	Claimed spec.Revision `json:"claimed"`
	// Began is the time of that: of its add, its last re-add, or its move.
	Began time.Time `json:"began"`

	// Generation rises at each re-add. A reload is forced until Loaded has
	// caught up, so neither a batch that nets to nothing nor a failed reload can lose one.
	Generation uint64 `json:"generation"`
	Loaded     uint64 `json:"loaded"`

	// Barred repeats that field of its owner's definition.
	Barred string `json:"barred,omitempty"`
	// Drain is set from the start of a drain until the endpoint comes back.
	Drain *drain.Drain `json:"drain,omitempty"`
	// Hold is the hold that covers it.
	Hold *spec.HoldStatus `json:"-"`
	// Ejection is its last one in this generation.
	Ejection *Ejection `json:"ejection,omitempty"`
	// Due is when a drained endpoint rejoins, or a removed one is forgotten.
	Due time.Time `json:"due,omitzero"`

	// Since and By are the time and the caller of the last change to its state.
	Since time.Time `json:"since"`
	By    string    `json:"by,omitempty"`
	flaps *flapCounter

	Health Health `json:"health,omitzero"`
	// Lapsed is whether its owner has called this generation running, and then unready.
	Lapsed bool `json:"lapsed,omitempty"`
	// Standby is whether its last check found it healthy, and in another role than the one that is asked for.
	Standby bool `json:"standby,omitempty"`
	// Named is whether Address has a host name.
	Named bool `json:"named,omitempty"`
	// Doubted is whether its address may have changed hands since its source last confirmed it. See doubts.go.
	Doubted bool `json:"doubted,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Removed rows stay for RejoinAfter, so that an add in that time is seen as a re-add.
	Removed bool `json:"removed,omitempty"`
	// Cut is whether the end of its drain cuts what is still open.
	Cut bool `json:"cut,omitempty"`
	// placeIndexed is whether it is to be in the index byPlace.
	placeIndexed bool
}

// Health is what HAProxy's checks have shown since the endpoint last entered rotation. Its numbers are stored.
type Health uint8

// The states of health.
const (
	Unproven Health = iota
	Passing
	Failing
	// Unconfirmed was passing under an earlier Controller, and has yet to be read from HAProxy again.
	Unconfirmed
)

// forgetFindings forgets what checks and requests have shown of it.
func (e *Endpoint) forgetFindings() {
	e.Health = Unproven
	e.Standby = false
	e.Ejection = nil
}

// idOf returns the id in the name of a server.
func idOf(server string) string {
	id, _, _ := strings.Cut(server, validate.OwnerSeparator)
	return id
}

// Name returns "service/id".
func (e *Endpoint) Name() string { return e.Service + "/" + e.ID }

// Selector returns the selector that picks just this endpoint.
func (e *Endpoint) Selector() spec.Selector {
	return spec.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner}
}

// Socket returns the path of the Unix socket that it is at, or "". Its Target then only tells it from others.
func (e *Endpoint) Socket() string { return address.SocketOf(e.Address) }

// Destination returns the socket's path, or the IP address and port, to which HAProxy connects.
func (e *Endpoint) Destination() string { return cmp.Or(e.Socket(), e.Target.String()) }

func (e *Endpoint) serverAddress() netip.AddrPort {
	if e.Socket() != "" {
		return netip.AddrPort{}
	}
	return e.Target
}

func (e *Endpoint) samePlace(other *Endpoint) bool {
	return e.Target == other.Target && e.Address == other.Address && e.Node == other.Node
}

// OwnersWord returns its phase, with the reason if its owner gave one.
func (e *Endpoint) OwnersWord() string {
	return strings.TrimSuffix(string(e.Phase)+": "+e.Reason, ": ")
}

// Draining reports whether a drain is under way.
func (e *Endpoint) Draining() bool {
	return e.Drain != nil && e.Drain.Outcome == drain.Pending
}

// runs reports whether its process is there and is to stay, whether or not it is in rotation.
func (e *Endpoint) runs() bool { return !e.Removed && !e.Stopped && (!isEnding(e.Phase) || e.Live()) }

// Live reports whether the endpoint should get traffic, if it is healthy.
func (e *Endpoint) Live() bool {
	return !e.unfit() && e.Drain == nil && e.Hold == nil
}

// unfit reports whether not even its sticky clients may reach it.
func (e *Endpoint) unfit() bool {
	return e.Stopped || e.Removed || e.Doubted || e.Barred != "" || e.Phase == spec.PhaseUnready
}

// enabled reports whether it may get any traffic at all, if only from sticky clients.
func (e *Endpoint) enabled() bool {
	return e.Live() || e.Draining() && !e.Drain.Closed
}

// rejoinsByItself reports whether it has been drained by someone whom RejoinAfter can overrule.
func (e *Endpoint) rejoinsByItself() bool {
	return e.Drain != nil && !e.Stopped && e.Hold == nil && e.Phase != spec.PhaseDraining
}

// awaitsReload reports whether a re-add of it has yet to get its forced reload.
func (e *Endpoint) awaitsReload() bool { return e.Loaded < e.Generation }

func (e *Endpoint) followsName() bool { return e.Named && !e.Removed }

func (e *Endpoint) outlived(run string) bool {
	return run != "" && e.Run != "" && run != e.Run
}

func (e *Endpoint) changesState(old *Endpoint) bool {
	if e.Generation != old.Generation || e.Stopped != old.Stopped {
		return true
	}
	return !e.Stopped && (e.Draining() != old.Draining() || e.Live() != old.Live())
}

// locate sets an endpoint's address, which must be valid. While the look-up of a name gets
// no answer, the endpoint keeps the last IP address that the name had. A name that is gone has none.
func (e *Endpoint) locate(text string, names address.Answers) error {
	parsed, _ := address.Parse(text)
	if spelling := parsed.String(); spelling != e.Address {
		e.Address = spelling
		e.Target = netip.AddrPort{}
	}
	e.Named = parsed.Name != ""

	target, err := names.Target(parsed)
	if address.IsGone(err) {
		e.Target = netip.AddrPort{}
	}
	switch {
	case target.IsValid():
		e.Target = target
		e.Unresolved = ""
	case err != nil && !e.Target.IsValid() && e.Unresolved == "":
		e.Unresolved = err.Error()
	}
	return err
}
