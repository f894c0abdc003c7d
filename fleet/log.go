package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

const (
	// outageLimit is how long a call goes on without etcd. That covers the election of a leader.
	outageLimit = 10 * time.Second
	// checkpointEvery bounds the entries that a newcomer must read, and checkpointBytes their size.
	checkpointEvery = 200
	checkpointBytes = 8 << 20
)

// append adds an entry to the log, and returns once this member has applied it.
//
// The entry is checked against this member's state, and is written only if the
// log is still where that state is. So a write can be repeated safely when its outcome is unknown.
func (m *Member) append(ctx context.Context, e entry) (sequence uint64, err error) {
	if err := m.checkAvailable(); err != nil {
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
	return m.writeUntilApplied(ctx, e)
}

// writeUntilApplied writes an entry again each time that the log has moved on without it. The caller holds the turn.
func (m *Member) writeUntilApplied(ctx context.Context, e entry) (sequence uint64, err error) {
	var tried replica.Position // where the last write that etcd answered was aimed
	var uncertain error        // why a write may have been made, though we have not seen it
	for {
		waiting, cancel := context.WithTimeout(ctx, outageLimit)
		var s *session
		var at replica.Position
		err := m.await(waiting, func() bool {
			s = m.session
			at = m.report.Position
			sequence = m.marks[e.Mark]
			canWrite := s != nil && at != tried
			return sequence != 0 || canWrite || m.outOfTouch()
		})
		cancel()
		if sequence != 0 {
			return sequence, nil
		}

		noEtcd := err != nil || s == nil
		expired := ctx.Err() != nil || !e.Time.IsZero() && time.Since(e.Time) > outageLimit
		if uncertain != nil && (noEtcd || expired) {
			return 0, uncertainWriteError(uncertain)
		}
		if noEtcd {
			return 0, m.unavailableError(err)
		}

		tried = at
		if err := m.store.CheckEntry(ctx, e); err != nil {
			cutShort := uncertain != nil && ctx.Err() != nil
			if m.store.Position() == at && !cutShort {
				return 0, err
			}
			continue // it was checked against a later state, or not to the end
		}

		if e.Time.IsZero() {
			e.Time = time.Now()
		}
		written, err := s.put(ctx, at, e)
		switch {
		case errors.Is(err, lb.ErrInvalid):
			return 0, err
		case uncertain == nil && isRefusal(err):
			return 0, fmt.Errorf("%w: %w", ErrUnavailable, err)
		case err != nil:
			tried = replica.Position{}
			uncertain = err
			wake.Pause(ctx, 100*time.Millisecond)
		case written:
			uncertain = errors.New("it was written, and this member has not read it back")
		}
	}
}

// isRefusal reports whether etcd turned a write down, so that it certainly was not made.
func isRefusal(err error) bool {
	return errors.Is(err, rpctypes.ErrNoSpace) ||
		errors.Is(err, rpctypes.ErrPermissionDenied) ||
		errors.Is(err, rpctypes.ErrRequestTooLarge)
}

func uncertainWriteError(cause error) error {
	return fmt.Errorf("etcd failed during the write (%s), so the change may or may not have been made, "+
		"and %w; repeating it is safe", describeError(cause), ErrUnconfirmed)
}

func (m *Member) unavailableError(cause error) error {
	if err := m.checkAvailable(); err != nil {
		return err
	}
	return fmt.Errorf("%w: etcd does not answer: %w", ErrUnavailable, cause)
}

// outOfTouch reports whether the member has been without etcd for too long. The caller holds mu.
// One that has only just lost touch, or started, may be back in a moment.
func (m *Member) outOfTouch() bool {
	return m.session == nil && time.Since(m.lost) > outageLimit
}

// checkAvailable returns why changes are refused outright, if they are.
func (m *Member) checkAvailable() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.outOfTouch() {
		return fmt.Errorf("%w: %w", ErrUnavailable, m.fault)
	}
	return nil
}

// put writes the entry that follows a position, and reports false if the log has moved on from there.
func (s *session) put(ctx context.Context, after replica.Position, e entry) (bool, error) {
	e.Lineage = after.Lineage
	e.Sequence = after.Sequence + 1
	value, err := encodeEntry("the change", e)
	if err != nil {
		return false, &lb.FieldError{Err: err}
	}
	return s.commit(ctx, s.headIs(after),
		clientv3.OpPut(s.prefix+headKey, encode(e.Position)),
		clientv3.OpPut(s.prefix+logKey(e.Sequence), value),
	)
}

// headIs takes the zero Position for no head at all.
func (s *session) headIs(p replica.Position) clientv3.Cmp {
	if p == (replica.Position{}) {
		return clientv3.Compare(clientv3.CreateRevision(s.prefix+headKey), "=", 0)
	}
	return clientv3.Compare(clientv3.Value(s.prefix+headKey), "=", encode(p))
}

func (s *session) commit(ctx context.Context, condition clientv3.Cmp, writes ...clientv3.Op) (bool, error) {
	var response *clientv3.TxnResponse
	err := s.request(ctx, func(ctx context.Context) (err error) {
		response, err = s.client.Txn(ctx).If(condition).Then(writes...).Commit()
		return err
	})
	return err == nil && response.Succeeded, err
}

// checkpoint puts a state in the place of the whole log, if the head is still as given.
func (s *session) checkpoint(ctx context.Context, head replica.Position, state entry) error {
	value, err := encodeEntry("the shared state", state)
	if err != nil {
		return err
	}
	_, err = s.commit(ctx, s.headIs(head),
		clientv3.OpPut(s.prefix+checkpointKey, value),
		clientv3.OpPut(s.prefix+headKey, encode(state.Position)),
		clientv3.OpDelete(s.prefix+logPrefix, clientv3.WithPrefix()),
	)
	return err
}

// trim replaces the entries so far with a checkpoint.
// Later entries do not get in its way, and an older checkpoint never replaces a newer.
func (s *session) trim(ctx context.Context) error {
	state := s.store.Export()
	value, err := encodeEntry("the shared state", state)
	if err != nil {
		return fmt.Errorf("it cannot be trimmed: %w", err)
	}
	last := s.prefix + logKey(state.Sequence)
	lastExists := clientv3.Compare(clientv3.CreateRevision(last), ">", 0)
	// A failure does no harm: the next trim covers these entries too.
	_, _ = s.commit(ctx, lastExists,
		clientv3.OpPut(s.prefix+checkpointKey, value),
		clientv3.OpDelete(s.prefix+logPrefix, clientv3.WithRange(last+"\x00")),
	)
	return nil
}
