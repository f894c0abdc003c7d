package spec

import (
	"net/netip"
	"time"
)

// Revision numbers the changes to the store, from 1.
type Revision uint64

// EventType says what happened to an endpoint, or is to be laid over a service.
type EventType string

// The types of event.
const (
	// Add adds an endpoint, or changes one. It is a re-add if the endpoint is
	// draining, drained or stopped, was removed within RejoinAfter, or has a
	// new Run. For a live endpoint that is unchanged, it does nothing.
	Add EventType = "add"
	// Start is Add for an endpoint that exists, and needs no Address.
	Start EventType = "start"
	// Drain begins to take an endpoint out of rotation. lb.Controller.Drain also waits.
	Drain EventType = "drain"
	// Stop says that the process has stopped. The endpoint stays out until it is re-added.
	Stop EventType = "stop"
	// Remove deletes an endpoint. Requests in flight on it run to their end.
	Remove EventType = "remove"
	// Hold drains an endpoint and keeps it out, through any re-add, until Release.
	Hold EventType = "hold"
	// Release ends a hold.
	Release EventType = "release"
	// SetShift gives a service the event's Shift, or with none undoes the one that it has.
	SetShift EventType = "shift"
	// SetMaintenance gives a service the event's Maintenance, or with none ends it.
	SetMaintenance EventType = "maintenance"
)

// Event is one change to the life of an endpoint, or to an [Override].
//
// Service and ID name the endpoint. For Drain, Hold and Release, a Node or an
// Address (an IP address with no port) may stand in their place, for every
// endpoint there. SetShift and SetMaintenance are about a whole Service.
type Event struct {
	Type    EventType `json:"type"`
	Service string    `json:"service,omitempty"`
	ID      string    `json:"id,omitempty"`
	// Owner is needed when two owners use the ID. New endpoints belong to it, and by default to "api".
	Owner string `json:"owner,omitempty"`

	// Address, Node and Weight are as in [Endpoint]. Left zero, they keep their present values.
	Address string `json:"address,omitempty"`
	Node    string `json:"node,omitempty"`
	Weight  int    `json:"weight,omitempty"`
	// Run, if new, makes Add or Start a re-add. Any other event that names
	// another run than the present one is late, and changes nothing.
	Run string `json:"run,omitempty"`

	// Timeout bounds the drain of a Drain or Hold. Default: the service's DrainTimeout.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Cut ends what is still open when that time has passed.
	Cut bool `json:"cut,omitempty"`

	// These are for SetShift and SetMaintenance.
	Shift       *Shift       `json:"shift,omitempty"`
	Maintenance *Maintenance `json:"maintenance,omitempty"`

	// Caller and Cause say who made the change and why, for the [Record].
	Caller string `json:"caller,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// Selector picks endpoints: one by Service and ID, or all those on a Node or at an IP Address.
type Selector struct {
	Service string `json:"service,omitempty"`
	ID      string `json:"id,omitempty"`
	// Owner is needed when two owners use the ID.
	Owner   string `json:"owner,omitempty"`
	Node    string `json:"node,omitempty"`
	Address string `json:"address,omitempty"`
}

// String returns "service/id", "node N" or "address A".
func (s Selector) String() string {
	switch {
	case s.Node != "":
		return "node " + s.Node
	case s.Address != "":
		return "address " + s.Address
	default:
		return s.Service + "/" + s.ID
	}
}

// Selector returns the selector for the endpoints that the event is about.
func (e Event) Selector() Selector {
	if e.Service == "" && e.ID == "" && (e.Type == Drain || e.Type == Hold || e.Type == Release) {
		s := Selector{Node: e.Node, Address: e.Address}
		if ip, err := netip.ParseAddr(e.Address); err == nil {
			s.Address = ip.Unmap().String()
		}
		return s
	}
	return Selector{Service: e.Service, ID: e.ID, Owner: e.Owner}
}
