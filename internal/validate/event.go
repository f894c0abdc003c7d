package validate

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// Event checks an event in itself. Whether its endpoint exists is for the store to say.
func Event(e spec.Event) error {
	if e.Shift != nil && e.Type != spec.SetShift || e.Maintenance != nil && e.Type != spec.SetMaintenance {
		return fault.Errorf(spec.ErrInvalid, "a shift or a maintenance needs an event of that type")
	}
	isOverride := e.Type == spec.SetShift || e.Type == spec.SetMaintenance
	if isOverride && e.ID+e.Owner+e.Node+e.Address != "" {
		return fault.Errorf(spec.ErrInvalid, "a %s is for a whole service: give no id, owner, node or address", e.Type)
	}
	if isOverride {
		return Override(spec.Override{Service: e.Service, Shift: e.Shift, Maintenance: e.Maintenance})
	}
	var f fault.List
	if e.Type == "" {
		f.Add("type", valid.ErrRequired)
	}
	f.Add("type", EventType(e.Type))
	if e.Type == spec.Add || e.Type == spec.Start && e.Address != "" {
		_, err := address.Parse(e.Address)
		f.Add("address", err)
	}
	f.Add("weight", valid.Weight(e.Weight))
	f.Add("node", valid.Label(e.Node))
	f.Add("run", valid.Label(e.Run))
	f.Add("timeout", valid.Duration(e.Timeout))
	return errors.Join(Selector(e.Selector()), f.Err())
}

// EventType refuses a type that does not exist.
func EventType(t spec.EventType) error {
	return valid.OneOf(t,
		spec.Add, spec.Start, spec.Drain, spec.Stop, spec.Remove, spec.Hold, spec.Release, spec.SetShift, spec.SetMaintenance)
}

// Selector checks that a selector names one endpoint, node or address.
func Selector(s spec.Selector) error {
	var f fault.List
	switch {
	case s.Node == "" && s.Address == "":
		f.Add("service", valid.Name(s.Service))
		f.Add("id", checkID(s.ID))
		if s.Owner != "" {
			f.Add("owner", valid.Name(s.Owner))
		}
	case s != spec.Selector{Node: s.Node} && s != spec.Selector{Address: s.Address}:
		return fault.Errorf(spec.ErrInvalid, "give only one of an endpoint, a node and an address")
	case s.Node != "":
		f.Add("node", valid.Label(s.Node))
	default:
		if _, err := netip.ParseAddr(s.Address); err != nil {
			f.Add("address", fmt.Errorf("%.300q is not an IP address without a port", s.Address))
		}
	}
	return f.Err()
}
