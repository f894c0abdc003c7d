package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/seam"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

const (
	// patience is how long a call goes on without etcd. That covers the election of a leader.
	patience = 10 * time.Second
	// checkpointEvery bounds the entries that a newcomer must read, and checkpointBytes their size.
	checkpointEvery = 200
	checkpointBytes = 8 << 20
)

// append adds an entry to the log, and returns once this member has applied it.
//
// The entry is checked against this member's state, and is written only if the
// log is still where that state is. So a write can be repeated safely when its outcome is unknown.
func (m *Member) append(ctx context.Context, e entry) (sequence uint64, err error) {
	if err := m.refusal(); err != nil {
		return 0, err
	}
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	e.Mark = rand.Text()
	m.update(func() { m.marks[e.Mark] = 0 })
	defer m.update(func() { delete(m.marks, e.Mark) })

	var tried seam.Position // where the last write that etcd answered was aimed
	var doubt error         // why a write may have been made, though we have not seen it
	for {
		waiting, cancel := context.WithTimeout(ctx, patience)
		var s *session
		var at seam.Position
		err := m.await(waiting, func() bool {
			s = m.session
			at = m.report.Position
			sequence = m.marks[e.Mark]
			return sequence != 0 || s != nil && at != tried || time.Since(m.lost) > patience && s == nil
		})
		cancel()
		switch {
		case sequence != 0:
			return sequence, nil
		case (err != nil || s == nil || !e.Time.IsZero() && time.Since(e.Time) > patience) && doubt != nil:
			return 0, fmt.Errorf("etcd failed during the write (%s), so the change may or may not have been made, and %w; repeating it is safe", plainly(doubt), ErrUnconfirmed)
		case err != nil || s == nil:
			return 0, cmp.Or(m.refusal(), fmt.Errorf("%w: etcd does not answer: %w", ErrUnavailable, err))
		}
		if err := m.replica.Check(e); err != nil && m.replica.Position() == at {
			return 0, err
		} else if tried = at; err != nil {
			continue // it was checked against a later state
		}
		if e.Time.IsZero() {
			e.Time = time.Now()
		}
		switch written, err := s.put(ctx, at, e); {
		case errors.Is(err, lb.ErrInvalid):
			return 0, err
		case doubt == nil && (errors.Is(err, rpctypes.ErrNoSpace) || errors.Is(err, rpctypes.ErrPermissionDenied) || errors.Is(err, rpctypes.ErrRequestTooLarge)):
			return 0, fmt.Errorf("%w: %w", ErrUnavailable, err)
		case err != nil:
			tried = seam.Position{}
			doubt = err
			wake.Pause(ctx, 100*time.Millisecond)
		case written:
			doubt = errors.New("it was written, and this member has not read it back")
		}
	}
}

// refusal is why changes are refused outright. A member that has only just lost touch, or started, may be back in a moment.
func (m *Member) refusal() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.session == nil && time.Since(m.lost) > patience {
		return fmt.Errorf("%w: %w", ErrUnavailable, m.fault)
	}
	return nil
}

// put writes the entry that follows a position, and reports false if the log has moved on from there.
func (s *session) put(ctx context.Context, after seam.Position, e entry) (bool, error) {
	e.Lineage = after.Lineage
	e.Sequence = after.Sequence + 1
	value, err := pack("the change", e)
	if err != nil {
		return false, &lb.FieldError{Err: err}
	}
	return s.commit(ctx, s.headIs(after), clientv3.OpPut(s.prefix+headKey, encode(e.Position)), clientv3.OpPut(s.prefix+logKey(e.Sequence), value))
}

// headIs takes the zero Position for no head at all.
func (s *session) headIs(p seam.Position) clientv3.Cmp {
	if p == (seam.Position{}) {
		return clientv3.Compare(clientv3.CreateRevision(s.prefix+headKey), "=", 0)
	}
	return clientv3.Compare(clientv3.Value(s.prefix+headKey), "=", encode(p))
}

func (s *session) commit(ctx context.Context, condition clientv3.Cmp, writes ...clientv3.Op) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	response, err := s.client.Txn(ctx).If(condition).Then(writes...).Commit()
	return err == nil && response.Succeeded, err
}

// checkpoint puts a state in the place of the whole log, if the head is still as given.
func (s *session) checkpoint(ctx context.Context, head seam.Position, state entry) error {
	value, err := pack("the shared state", state)
	if err != nil {
		return err
	}
	_, err = s.commit(ctx, s.headIs(head), clientv3.OpPut(s.prefix+checkpointKey, value),
		clientv3.OpPut(s.prefix+headKey, encode(state.Position)), clientv3.OpDelete(s.prefix+logPrefix, clientv3.WithPrefix()))
	return err
}

// trim replaces the entries so far with a checkpoint. Later entries do not get in its way, and an older checkpoint never replaces a newer.
func (s *session) trim(ctx context.Context) error {
	state := s.replica.Export()
	value, err := pack("the shared state", state)
	if err != nil {
		return fmt.Errorf("it cannot be trimmed: %w", err)
	}
	last := s.prefix + logKey(state.Sequence)
	_, _ = s.commit(ctx, clientv3.Compare(clientv3.CreateRevision(last), ">", 0), // if this fails, the next will do
		clientv3.OpPut(s.prefix+checkpointKey, value), clientv3.OpDelete(s.prefix+logPrefix, clientv3.WithRange(last+"\x00")))
	return nil
}
