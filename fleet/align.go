package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/replica"
)

// align brings the log and this member's state together, and returns etcd's revision at which they agree.
func (s *session) align(ctx context.Context) (int64, error) {
	joined := "" // the lineage to which this member has added its own state
	for {
		log, revision, err := s.read(ctx)
		if err != nil {
			return 0, err
		}

		at := s.store.Position()
		newcomer := at.Lineage != s.head.Lineage
		noLog := s.head == replica.Position{} || len(log) == 0
		aheadOfLog := !newcomer && at.Sequence > s.head.Sequence
		switch {
		case noLog || aheadOfLog:
			err = s.restartLog(ctx)
		case newcomer && joined != s.head.Lineage:
			var written bool
			written, err = s.mergeOwnState(ctx)
			if written {
				joined = s.head.Lineage
			}
		default:
			if newcomer {
				log[0].Mode = replica.Override
			}
			if err := s.catchUp(ctx, log, at); err != nil {
				return 0, err
			}
			if slices.Contains(s.store.Members(), s.options.Member) {
				return revision, nil
			}
			err = s.rejoin(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
}

// restartLog replaces the log with this member's state.
// When etcd is new, has been wiped, or is from a backup, the members have the better copy.
func (s *session) restartLog(ctx context.Context) error {
	state := s.store.Export()
	state.Lineage = cmp.Or(state.Lineage, rand.Text())
	state.Mark = rand.Text()
	state.Cause = "the fleet's log was begun anew by " + s.options.Member
	return s.checkpoint(ctx, s.head, state)
}

// mergeOwnState adds what a new member has to what the fleet has, so that neither loses anything.
func (s *session) mergeOwnState(ctx context.Context) (written bool, err error) {
	state := s.store.Export()
	state.Mark = rand.Text()
	state.Mode = replica.Fill
	state.Join = s.options.Member
	state.Cause = "it has joined the fleet"
	return s.put(ctx, s.head, state)
}

// catchUp applies the entries after a position. It applies them all if the log lacks that
// position, or if this member's state is not whole.
func (s *session) catchUp(ctx context.Context, log []entry, at replica.Position) error {
	applied := slices.IndexFunc(log, func(e entry) bool { return e.Position == at && s.store.Whole() })
	return s.apply(ctx, log[applied+1:], true)
}

// rejoin puts this member back on the list of members.
func (s *session) rejoin(ctx context.Context) error {
	_, err := s.put(ctx, s.head, entry{
		Position: replica.Position{Mark: rand.Text()},
		Time:     time.Now(),
		Join:     s.options.Member,
	})
	return err
}

// read takes in all the fleet's keys, and returns the checkpoint and the entries after it.
// The log that it returns is empty if those do not lead to the head.
func (s *session) read(ctx context.Context) (log []entry, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, outageLimit)
	defer cancel()
	response, err := s.client.Get(ctx, s.prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, 0, err
	}

	s.head = replica.Position{}
	s.resetLogSize()
	s.update(func() { s.peers = map[string]*peer{} })
	for _, kv := range response.Kvs { // in order of key, so the checkpoint is first
		e, err := s.readKey(kv, false)
		if err != nil {
			return nil, 0, err
		}
		if e == nil {
			continue
		}
		isFirst := len(log) == 0 && string(kv.Key) == s.prefix+checkpointKey
		isNext := len(log) > 0 && e.Sequence == log[len(log)-1].Sequence+1
		if isFirst || isNext {
			log = append(log, *e)
		}
	}
	if len(log) > 0 && log[len(log)-1].Position != s.head {
		log = nil
	}
	return log, response.Header.Revision, nil
}
