package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A report is what a member tells the others about the entries that it has applied.
type report struct {
	Process string `json:"process"`
	// Position is the place of the last entry that it has applied. It can answer for those after Since.
	replica.Position
	Since uint64 `json:"since"`
	// Outcomes lacks the entries that simply succeeded, and those that ended long ago.
	Outcomes map[uint64]outcome `json:"outcomes,omitempty"`
}

// An outcome is what has become of one entry on one member.
type outcome struct {
	Pending bool         `json:"pending,omitempty"`
	Drain   drain.Result `json:"drain,omitzero"`
	Error   string       `json:"error,omitempty"`
	// Worse is whether the error is a [replica.BadRelease].
	Worse bool `json:"worse,omitempty"`

	err   error
	ended time.Time
}

// outcomeMemory is far longer than a call goes on without etcd.
const outcomeMemory = 3 * outageLimit

// A peer is the latest report and health of a member that is live, which may be this one.
type peer struct {
	report
	health health
}

// readPeerKey records a change to a member's report or health.
func (s *session) readPeerKey(name string, kv *mvccpb.KeyValue, isReport, deleted bool) (err error) {
	s.update(func() {
		p := cmp.Or(s.peers[name], &peer{})
		switch {
		case deleted && isReport:
			delete(s.peers, name)
			if name == s.options.Member {
				err = errors.New("this member's key has been removed from etcd")
			}
		case isReport:
			s.peers[name] = p
			p.report, err = decode[report](kv.Key, kv.Value)
		case !deleted:
			s.peers[name] = p
			p.health, err = decode[health](kv.Key, kv.Value)
		}
	})
	return err
}

// apply applies entries, and sees that their outcomes are reported.
func (s *session) apply(ctx context.Context, entries []entry, late bool) error {
	if len(entries) == 0 {
		return nil
	}
	waits, err := s.store.ApplyEntries(ctx, entries, late)
	if err != nil {
		return err
	}
	s.update(func() {
		for _, e := range entries {
			if _, ours := s.marks[e.Mark]; ours {
				s.marks[e.Mark] = e.Sequence
			}
			if e.State != nil && e.Mode != replica.Fill { // it stands for entries that this member never saw
				s.report.Since = e.Sequence
				clear(s.report.Outcomes)
			}
			s.report.Position = e.Position
			s.report.Outcomes[e.Sequence] = outcome{Pending: true}
		}
	})
	for i, e := range entries {
		s.goBackground(func(ctx context.Context) {
			// A quick entry is reported only once, at its end.
			slow := time.AfterFunc(time.Second, func() { wake.Nudge(s.reportChanged) })
			defer slow.Stop()
			result, err := waits[i](ctx, func(progress drain.Result) {
				if progress.Open > 0 {
					s.recordOutcome(e.Sequence, outcome{Pending: true, Drain: progress})
				}
			})
			if err == nil && e.Await == replica.Serving {
				err = s.waitServingHere(ctx, e.Events[0])
			}
			s.recordOutcome(e.Sequence, outcome{Drain: result, err: err, ended: time.Now()})
		})
	}
	return nil
}

// waitServingHere waits, for the event's timeout, until the endpoints that it names serve on this member.
func (m *Member) waitServingHere(ctx context.Context, ev lb.Event) error {
	selector := lb.Selector{Service: ev.Service, ID: ev.ID, Owner: ev.Owner, Node: ev.Node, Address: ev.Address}
	if _, err := m.store.View().Find(selector); ev.ID != "" && errors.Is(err, lb.ErrNotFound) {
		return nil // this member has never had it, or it would at least be there as removed
	}
	ctx, cancel := context.WithTimeoutCause(ctx, ev.Timeout, fmt.Errorf("gave up after %s", ev.Timeout.Round(time.Millisecond)))
	defer cancel()
	return m.controller.WaitServing(ctx, selector)
}

func (m *Member) recordOutcome(sequence uint64, o outcome) {
	m.update(func() {
		r := &m.report
		if o.err != nil {
			o.Error = fmt.Sprintf("%.2000s", o.err)
			o.Worse = errors.As(o.err, new(replica.BadRelease))
		}
		r.Outcomes[sequence] = o
		plainSuccess := o == outcome{ended: o.ended}
		if plainSuccess {
			delete(r.Outcomes, sequence)
		}
		maps.DeleteFunc(r.Outcomes, func(_ uint64, old outcome) bool {
			return !old.Pending && time.Since(old.ended) > outcomeMemory
		})
	})
	wake.Nudge(m.reportChanged)
}

func (m *Member) encodeReport() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return encode(m.report)
}

// publish keeps this member's report current. All that happens during one write shares the next.
func (s *session) publish(ctx context.Context) error {
	wake.Nudge(s.reportChanged)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.reportChanged:
		}
		if err := s.putOwnKey(ctx, livePrefix, s.encodeReport()); err != nil {
			// Try again. If etcd stays away, that ends the session.
			wake.Nudge(s.reportChanged)
			wake.Pause(ctx, 100*time.Millisecond)
		}
	}
}
