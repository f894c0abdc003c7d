package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
)

// follow applies the log as it grows.
func (s *session) follow(ctx context.Context, revision int64) error {
	for response := range s.client.Watch(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if err := response.Err(); err != nil {
			return fmt.Errorf("watch etcd: %w", err)
		}
		if err := s.handleEvents(ctx, response.Events); err != nil {
			return err
		}
		if s.head != s.store.Position() {
			return errors.New("the fleet's log has been wiped, or begun anew")
		}
		if !slices.Contains(s.store.Members(), s.options.Member) {
			return errors.New("this member was retired while it was running, and joins again")
		}
		if s.shouldTrim() {
			s.resetLogSize()
			wake.Nudge(s.trimWanted)
		}
	}
	return errors.New("etcd has ended the watch")
}

// handleEvents takes in events, and tells verify how far it has come.
func (s *session) handleEvents(ctx context.Context, events []*clientv3.Event) error {
	s.applying.Store(true)
	defer s.applying.Store(false)
	for _, event := range events {
		if err := s.handleEvent(ctx, event); err != nil {
			return err
		}
		s.watched.Store(event.Kv.ModRevision)
	}
	return nil
}

// handleEvent records a changed key and, if it is the next entry of the log, applies it.
func (s *session) handleEvent(ctx context.Context, event *clientv3.Event) error {
	e, err := s.readKey(event.Kv, event.Type == mvccpb.DELETE)
	if err != nil || e == nil {
		return err
	}
	at := s.store.Position()
	if e.Lineage != at.Lineage || e.Sequence != at.Sequence+1 {
		return nil
	}
	return s.apply(ctx, []entry{*e}, false)
}

// readKey notes one key, and returns its entry if it has one.
func (s *session) readKey(kv *mvccpb.KeyValue, deleted bool) (_ *entry, err error) {
	key := strings.TrimPrefix(string(kv.Key), s.prefix)
	folder, name, _ := strings.Cut(key, "/")
	folder += "/"
	switch {
	case key == headKey && deleted:
		s.head = replica.Position{}
	case key == headKey:
		s.head, err = decode[replica.Position](kv.Key, kv.Value)
	case folder == livePrefix || folder == healthPrefix:
		err = s.readPeerKey(name, kv, folder == livePrefix, deleted)
	case !deleted && (key == checkpointKey || folder == logPrefix):
		s.entries++
		s.bytes += len(kv.Value)
		if key == checkpointKey {
			s.resetLogSize()
		}
		e, err := decodeEntry(kv.Key, kv.Value)
		return &e, err
	}
	return nil, err
}

// shouldTrim reports whether this member should trim the log now.
// That falls to the live member with the first name or, at twice the limit, to any.
func (s *session) shouldTrim() bool {
	if s.entries < checkpointEvery && s.bytes <= checkpointBytes {
		return false
	}
	if s.entries >= 2*checkpointEvery || s.bytes > 2*checkpointBytes {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Sorted(maps.Keys(s.peers))
	return len(names) > 0 && names[0] == s.options.Member
}

func (s *session) resetLogSize() {
	s.entries = 0
	s.bytes = 0
}
