package store

import (
	"cmp"
	"slices"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

type storedOverride struct{ spec.Override }

// whole gives each part its authorship. Format 2 has only one for both.
func (s *storedOverride) whole() spec.Override {
	o := s.Override
	both := spec.Authorship{By: o.By, Since: o.Since}
	if o.Shift != nil {
		o.ShiftSet = cmp.Or(o.ShiftSet, both)
	}
	if o.Maintenance != nil {
		o.MaintenanceSet = cmp.Or(o.MaintenanceSet, both)
	}
	return o
}

// Override returns a service's override, which may be empty.
func (v View) Override(service string) spec.Override {
	if o := overrides.Get(v, service); o != nil {
		return o.whole()
	}
	return spec.Override{Service: service}
}

// applyOverride applies a SetShift or a SetMaintenance.
func (tx *txn) applyOverride(a actor, ev spec.Event) error {
	if a.owner != "" {
		return fault.Errorf(spec.ErrNotOwner, "only an operator can set a %s", ev.Type)
	}
	o := tx.Override(ev.Service)
	isKnown := tx.Definition(ev.Service) != nil || overrides.Get(tx, ev.Service) != nil
	if !isKnown && !a.relayed {
		return tx.NotFound(spec.Selector{Service: ev.Service})
	}
	if ev.Maintenance != nil && tx.Service(ev.Service).IsExisting() {
		return fault.Errorf(spec.ErrInvalid, "%w", errExistingMaintenance)
	}
	if ev.Shift != nil && !a.relayed {
		if err := tx.checkShift(ev.Service, *ev.Shift); err != nil {
			return err
		}
	}

	now := spec.Authorship{By: tx.caller, Since: tx.now}
	if ev.Type == spec.SetShift {
		o.Shift, o.ShiftSet = clone.Clone(ev.Shift), now
	} else {
		o.Maintenance, o.MaintenanceSet = clone.Clone(ev.Maintenance), now
	}
	switch {
	case o.Maintenance == nil:
		o.MaintenanceSet, now = spec.Authorship{}, o.ShiftSet
	case o.Shift == nil:
		o.ShiftSet, now = spec.Authorship{}, o.MaintenanceSet
	}
	o.By, o.Since = now.By, now.Since
	tx.asked.Add(ev.Service)
	tx.putOverride(o)
	return nil
}

// checkShift refuses one that would not move the share that it names.
func (v View) checkShift(service string, s spec.Shift) error {
	for _, share := range s.To {
		if v.Definition(share.Service) == nil {
			return v.NotFound(spec.Selector{Service: share.Service})
		}
		if !v.Routing().CanShare(service, share.Service) {
			return fault.Errorf(spec.ErrInvalid,
				"%s cannot take the traffic of %s: its protocol differs, or its backend is your own", share.Service, service)
		}
	}
	if !slices.ContainsFunc(v.Service(service).Routes, func(r spec.Route) bool { return len(r.Split) == 0 }) {
		return fault.Errorf(spec.ErrInvalid, "%s has no route to shift: it has none, or each has a split of its own", service)
	}
	return nil
}

// putOverride stores an override, or deletes an empty one, unless that changes nothing.
func (tx *txn) putOverride(o spec.Override) {
	old := tx.Override(o.Service)
	var news []string
	switch {
	case sameJSON(old.Shift, o.Shift):
	case o.Shift == nil:
		news = append(news, "its shift is undone")
	default:
		news = append(news, "it is shifted: "+o.Shift.String())
	}
	switch {
	case sameJSON(old.Maintenance, o.Maintenance):
	case o.Maintenance == nil:
		news = append(news, "its maintenance is over")
	default:
		news = append(news, "it is "+o.Maintenance.String())
	}
	if len(news) == 0 {
		return
	}

	if o.Shift == nil && o.Maintenance == nil {
		overrides.Delete(tx, &storedOverride{old})
	} else {
		overrides.Put(tx, &storedOverride{o})
	}
	for _, message := range news {
		tx.record(spec.Record{Kind: spec.KindChanged, Service: o.Service, Message: message})
	}
	tx.redefine(o.Service)
}

func (tx *txn) adoptOverrides(list []spec.Override, mode replica.Mode) {
	for _, o := range list {
		keepOurs := mode == replica.Fill && overrides.Get(tx, o.Service) != nil
		if !keepOurs && validate.Override(o) == nil {
			tx.putOverride(o)
		}
	}
	for _, ours := range overrides.List(tx, primary) {
		isListed := slices.ContainsFunc(list, func(o spec.Override) bool { return o.Service == ours.Service })
		if mode == replica.Exactly && !isListed {
			tx.putOverride(spec.Override{Service: ours.Service})
		}
	}
}
