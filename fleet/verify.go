package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/set"
)

const (
	verifyInterval = 2 * time.Second
	// lagLimit is how long the watch may owe a change and deliver nothing. With verifyInterval it
	// is well within outageLimit, so a call that waits to read its own write back outlasts a stuck watch.
	lagLimit = 3 * time.Second
	// slowLimit is how long one change may take to apply before that is a problem.
	slowLimit = 9 * time.Second
)

// verify compares the watch with what etcd says when it is asked, and returns why the session must end.
// A watch on a frozen server, or on one that was restored from a backup, reports no error.
func (s *session) verify(ctx context.Context) error {
	const subject = "behind"
	defer s.store.Problems().Set(ProblemFleetFailing, subject, nil)
	ticker := time.NewTicker(verifyInterval)
	defer ticker.Stop()
	var stuckAt int64 // the revision at which the watch has owed a change, since that time; or 0
	var since time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.unanswered:
			return s.unreachable(context.DeadlineExceeded)
		case <-ticker.C:
		}

		watched := s.watched.Load()
		behind, err := s.changedSince(ctx, watched)
		if err != nil {
			return err
		}

		var problem error
		switch {
		case !behind && !s.applying.Load(), s.watched.Load() != watched:
			stuckAt = 0
		case stuckAt != watched:
			stuckAt = watched
			since = time.Now()
		case !s.applying.Load() && time.Since(since) > lagLimit:
			return s.unreachable(errors.New("the watch has stopped delivering changes"))
		case time.Since(since) > slowLimit: // a new session would be no faster
			problem = fmt.Errorf("this member has been applying one change for over %s, and is behind", slowLimit)
		}
		s.store.Problems().Set(ProblemFleetFailing, subject, problem)
	}
}

// changedSince reports whether the head, or any member's report or health, has changed since a revision of etcd's.
// It fails if the log has gone back.
func (s *session) changedSince(ctx context.Context, revision int64) (bool, error) {
	mine := s.store.Position()
	missing := s.reportKeys()
	var response *clientv3.GetResponse
	err := s.request(ctx, func(ctx context.Context) (err error) {
		// In order of key, the head is first, and only the health and the reports lie between it and the log.
		response, err = s.client.Get(ctx, s.prefix+headKey, clientv3.WithRange(s.prefix+logPrefix))
		return err
	})
	if err != nil {
		return false, s.unreachable(err)
	}
	hasHead := len(response.Kvs) > 0 && string(response.Kvs[0].Key) == s.prefix+headKey
	if !hasHead || rolledBack(response.Kvs[0], mine) {
		return false, errors.New("etcd has been restored from a backup")
	}

	for _, kv := range response.Kvs {
		if kv.ModRevision > revision {
			return true, nil
		}
		delete(missing, string(kv.Key))
	}
	return len(missing) > 0, nil
}

// reportKeys returns the keys of the reports that this member believes to be there.
func (s *session) reportKeys() set.Set[string] {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := set.Set[string]{}
	for name, p := range s.peers {
		if p.Process != "" {
			keys.Add(s.prefix + livePrefix + name)
		}
	}
	return keys
}

// rolledBack reports whether the head has gone back from a position. A backup can have our lease, so that proves nothing.
func rolledBack(kv *mvccpb.KeyValue, mine replica.Position) bool {
	head, err := decode[replica.Position](kv.Key, kv.Value)
	return err == nil && head != mine && head.Sequence <= mine.Sequence
}
