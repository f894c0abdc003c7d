package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/replica"
)

// gather waits until every member has reported the outcome of an entry, or cannot be heard.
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
			for _, name := range m.store.Members() {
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

// outcomeOn returns what has become of an entry on one member. The caller holds mu.
func (m *Member) outcomeOn(name string, sequence uint64, began time.Time) outcome {
	r := m.report
	if name != m.options.Member {
		p := m.peers[name]
		switch {
		case m.session == nil && time.Since(m.lost) < outageLimit:
			return outcome{Pending: true}
		case m.session == nil:
			return outcome{Error: "it cannot be heard, since this member has lost etcd"}
		case p == nil:
			return outcome{Error: "it cannot be heard, and its HAProxy may still be serving without the change; " +
				`if it is gone for good, run "lbctl retire ` + name + `"`}
		default:
			r = p.report
		}
	}

	behind := r.Lineage != m.report.Lineage || r.Sequence < sequence
	switch {
	case behind && time.Since(began) < outageLimit+m.options.TTL:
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
		o := outcomes[name]
		if o.Worse { // one member's evidence is enough
			return replica.BadRelease{Evidence: o.Error + ", as " + name + " saw it"}
		}
		sameAsOwn := own.err != nil && o.Error == own.Error
		if o.Error != "" && !sameAsOwn {
			others = errors.Join(others, fmt.Errorf("%s: %s", name, o.Error))
		}
	}
	if others != nil {
		others = fmt.Errorf("the change is made, but %w:\n%w", ErrUnconfirmed, others)
	}
	return errors.Join(own.err, others)
}
