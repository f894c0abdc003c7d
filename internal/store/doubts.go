package store

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// A platform deals an address out anew once its holder has gone. So an endpoint is doubted, and gets no traffic, if it
// may have gone while its source could not tell: before a cold start, or when its port was seen closed during an outage.
// The doubt ends when its source reports it, or someone starts it.

// defaultDoubtWait is how long requests wait for that, unless their service says otherwise.
const defaultDoubtWait = 15 * time.Second

// doubtAll is for a cold start. A host name is confirmed by a new answer, and the given ones are all that there are.
func (tx *txn) doubtAll(names address.Answers) {
	for _, old := range endpoints.List(tx, primary) {
		e := *old
		e.Doubted = tx.IsSource(e.Owner) && e.canBeDoubted()
		if e.followsName() {
			e.Target = netip.AddrPort{}
			_ = e.locate(e.Address, names) // shown as its reason, and tried again
		}
		tx.putIfChanged(old, &e)
	}
}

// canBeDoubted is false for a Unix socket, whose path nobody deals out, and for an endpoint that only a report brings back.
func (e *Endpoint) canBeDoubted() bool { return !e.Removed && !e.Stopped && e.Socket() == "" }

// CanWatch reports whether an endpoint's port may be tried, to see if it has closed.
// A TCP service with no health check is spared: a database may lock out a host that only connects.
func (v View) CanWatch(e *Endpoint) bool {
	s := v.Service(e.Service)
	spared := s.Health.Type == spec.HealthNone && compile.Mode(*s, v.Setup().LoadedListeners()) == render.TCP
	return !e.Doubted && e.canBeDoubted() && e.Target.IsValid() && !spared
}

// Doubt is for an endpoint whose port was seen closed. It does nothing if the endpoint has moved or come back since.
func (s *Store) Doubt(seen *Endpoint) {
	s.note("its source cannot be heard", func(tx *txn) {
		old := endpoints.Get(tx, seen.Service, seen.ID, seen.Owner)
		if old == nil || old.Doubted || old.Target != seen.Target || old.Generation != seen.Generation {
			return
		}
		e := *old
		e.Doubted = true
		tx.put(old, &e)
		const message = "its port is closed, so its address may change hands: it stays out until %s confirms it"
		tx.recordOn(&e, spec.KindDown, fmt.Sprintf(message, e.Owner))
	})
}

// DropDoubts ends the doubts about the endpoints of a static source.
func (s *Store) DropDoubts(owner string) {
	s.note("its source is static", func(tx *txn) {
		for _, old := range endpoints.List(tx, primary) {
			if old.Doubted && old.Owner == owner {
				e := *old
				e.Doubted = false
				tx.put(old, &e)
			}
		}
	})
}

// doubtWait returns how long a service's requests wait for a doubt to end, which is 0 if none of its endpoints is doubted.
func (v View) doubtWait(service string) time.Duration {
	isDoubted := func(e *Endpoint) bool { return e.Doubted && !e.Stopped }
	if v.Setup().noLua || !slices.ContainsFunc(v.Present(service), isDoubted) {
		return 0
	}
	return *cmp.Or(v.Service(service).Timeouts.Unserved, new(defaultDoubtWait))
}
