package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/seam"
	"github.com/lbctl/lbctl/internal/wake"
)

// A report is a member's word on what it has made of the log.
type report struct {
	Process string `json:"process"`
	// Position is that of the last entry that it has applied. It can answer for those after Since.
	seam.Position
	Since uint64 `json:"since"`
	// Outcomes lacks the entries that simply succeeded, and those that ended long ago.
	Outcomes map[uint64]outcome `json:"outcomes,omitempty"`
}

// An outcome is what has become of one entry on one member.
type outcome struct {
	Pending bool         `json:"pending,omitempty"`
	Drain   drain.Result `json:"drain,omitzero"`
	Error   string       `json:"error,omitempty"`

	err   error
	ended time.Time
}

// outcomeMemory is far longer than a call goes on without etcd.
const outcomeMemory = 3 * patience

// A peer is the last word of a member that is live, which may be this one.
type peer struct {
	report
	health health
}

func (s *session) hear(name string, kv *mvccpb.KeyValue, isReport, deleted bool) (err error) {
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
func (s *session) apply(entries []entry, late bool) error {
	if len(entries) == 0 {
		return nil
	}
	waits, err := s.replica.Apply(entries, late)
	if err != nil {
		return err
	}
	s.update(func() {
		for _, e := range entries {
			if _, ours := s.marks[e.Mark]; ours {
				s.marks[e.Mark] = e.Sequence
			}
			if e.State != nil && e.Mode != seam.Fill { // it stands for entries that this member never saw
				s.report.Since = e.Sequence
				clear(s.report.Outcomes)
			}
			s.report.Position = e.Position
			s.report.Outcomes[e.Sequence] = outcome{Pending: true}
		}
	})
	for i, e := range entries {
		s.watching(func(ctx context.Context) {
			slow := time.AfterFunc(time.Second, func() { wake.Nudge(s.news) }) // a quick entry is reported once, at its end
			defer slow.Stop()
			result, err := waits[i](ctx, func(progress drain.Result) {
				if progress.Open > 0 {
					s.settle(e.Sequence, outcome{Pending: true, Drain: progress})
				}
			})
			s.settle(e.Sequence, outcome{Drain: result, err: err, ended: time.Now()})
		})
	}
	return nil
}

func (m *Member) settle(sequence uint64, o outcome) {
	m.update(func() {
		r := &m.report
		if o.err != nil {
			o.Error = fmt.Sprintf("%.2000s", o.err)
		}
		r.Outcomes[sequence] = o
		if o == (outcome{ended: o.ended}) {
			delete(r.Outcomes, sequence)
		}
		maps.DeleteFunc(r.Outcomes, func(_ uint64, old outcome) bool { return !old.Pending && time.Since(old.ended) > outcomeMemory })
	})
	wake.Nudge(m.news)
}

func (m *Member) encodeReport() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return encode(m.report)
}

// publish keeps this member's report current. All that happens during one write shares the next.
func (s *session) publish(ctx context.Context) error {
	for wake.Nudge(s.news); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.news:
		}
		if s.tell(ctx, livePrefix, s.encodeReport()) != nil { // if that lasts, the lease lapses
			wake.Nudge(s.news)
			wake.Pause(ctx, 100*time.Millisecond)
		}
	}
}

// gather waits until every member has had its say on an entry, or cannot be heard.
func (m *Member) gather(ctx context.Context, sequence uint64, progress func(drain.Result)) (drain.Result, error) {
	began := time.Now()
	final := map[string]outcome{}
	shown := -1
	for {
		var drains []drain.Drain
		var sum drain.Result
		var pending bool
		err := m.await(ctx, func() bool {
			drains = nil
			pending = false
			for _, name := range m.replica.Members() {
				o, settled := final[name]
				if !settled {
					o = m.outcomeOn(name, sequence, began)
				}
				pending = pending || o.Pending
				if !o.Pending {
					final[name] = o
				}
				if o.Error == "" {
					drains = append(drains, drain.Drain{Outcome: o.Drain.Outcome, Open: o.Drain.Open})
				}
			}
			sum = drain.Sum(drains...)
			return !pending || progress != nil && sum.Open != shown
		})
		if err != nil {
			return drain.Result{}, fmt.Errorf("%w: %w", ErrUnconfirmed, err)
		}
		if pending {
			shown = sum.Open
			progress(drain.Result{Open: sum.Open})
			continue
		}
		if err := m.failures(final); err != nil {
			return drain.Result{Open: sum.Open}, err
		}
		return sum, nil
	}
}

// outcomeOn is called with mu held.
func (m *Member) outcomeOn(name string, sequence uint64, began time.Time) outcome {
	r := m.report
	if name != m.options.Member {
		switch p := m.peers[name]; {
		case m.session == nil && time.Since(m.lost) < patience:
			return outcome{Pending: true}
		case m.session == nil:
			return outcome{Error: "it cannot be heard, since this member has lost etcd"}
		case p == nil:
			return outcome{Error: fmt.Sprintf("it cannot be heard, and its HAProxy may still be serving without the change; if it is gone for good, run \"lbctl retire %s\"", name)}
		default:
			r = p.report
		}
	}
	switch behind := r.Lineage != m.report.Lineage || r.Sequence < sequence; {
	case behind && time.Since(began) < patience+m.options.TTL:
		return outcome{Pending: true}
	case behind:
		return outcome{Error: "it is live, and has not applied the change"}
	case r.Since >= sequence:
		return outcome{Error: "it has only just caught up, and cannot answer for the change"}
	default:
		return r.Outcomes[sequence]
	}
}

// failures returns this member's own error as it is, and of the others' those that say something else.
func (m *Member) failures(outcomes map[string]outcome) error {
	own := outcomes[m.options.Member]
	var others error
	for _, name := range slices.Sorted(maps.Keys(outcomes)) {
		if o := outcomes[name]; o.Error != "" && (o.Error != own.Error || own.err == nil) {
			others = errors.Join(others, fmt.Errorf("%s: %s", name, o.Error))
		}
	}
	if others != nil {
		others = fmt.Errorf("the change is made, but %w:\n%w", ErrUnconfirmed, others)
	}
	return errors.Join(own.err, others)
}
