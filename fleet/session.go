package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/seam"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// requestLimit bounds each request to etcd.
const requestLimit = 3 * time.Second

// A session is one spell of being in touch: a client, a lease and a watch. Any failure ends it, and the next reads all anew.
type session struct {
	*Member
	client *clientv3.Client
	prefix string
	lease  clientv3.LeaseID
	// watching runs a function on the side, until Run ends.
	watching func(func(context.Context))
	// head is the last that it has read. entries and bytes measure the log since its checkpoint.
	head           seam.Position
	entries, bytes int
	overgrown      chan struct{}
}

// Run keeps the member in touch with the fleet until ctx ends, and then returns
// nil. It retries every failure, and shows it as a problem. Run the Controller beside it.
func (m *Member) Run(ctx context.Context) error {
	var side sync.WaitGroup
	defer side.Wait()
	side.Go(func() { m.review(ctx) })
	retry := backoff.ExponentialBackOff{
		InitialInterval:     50 * time.Millisecond,
		MaxInterval:         time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
	for {
		s := &session{Member: m, prefix: prefixOf(m.options.Name), overgrown: make(chan struct{}, 1)}
		s.watching = func(f func(context.Context)) { side.Go(func() { f(ctx) }) }
		err := s.run(ctx)
		m.update(func() {
			if m.session != nil {
				m.lost = time.Now()
				retry.Reset()
			}
			m.session = nil
			m.peers = nil
			m.fault = err
			if ctx.Err() != nil {
				m.lost = time.Time{}
				m.fault = lb.ErrClosed
			}
		})
		if ctx.Err() != nil {
			return nil
		}
		m.replica.SetProblem(string(ProblemFleetFailing), m.options.Name, err)
		wake.Pause(ctx, retry.NextBackOff())
	}
}

func plainly(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer, or it has no quorum"
	}
	return err.Error()
}

func (s *session) run(parent context.Context) (err error) {
	config := s.options.Etcd
	config.DialTimeout = cmp.Or(config.DialTimeout, requestLimit)
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	unreachable := func(err error) error {
		return fmt.Errorf("etcd at %s: %s", strings.Join(config.Endpoints, ", "), plainly(err))
	}
	if s.client, err = clientv3.New(config); err != nil {
		return unreachable(err)
	}
	defer func() { _ = s.client.Close() }()
	group, ctx := errgroup.WithContext(clientv3.WithRequireLeader(parent))
	asking, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	lease, err := s.client.Grant(asking, int64(s.options.TTL/time.Second))
	if err != nil {
		return unreachable(err)
	}
	s.lease = lease.ID
	defer func() {
		if parent.Err() != nil { // so that a restart need not wait for the name
			leaving, cancel := context.WithTimeout(context.WithoutCancel(parent), time.Second)
			defer cancel()
			_, _ = s.client.Revoke(leaving, s.lease)
		}
	}()

	group.Go(func() error {
		renewals, err := s.client.KeepAlive(ctx, s.lease)
		for ok := err == nil; ok; {
			_, ok = <-renewals
		}
		return unreachable(cmp.Or(err, errors.New("this member's lease has lapsed")))
	})
	group.Go(func() error {
		if err := s.claim(ctx); err != nil {
			return err
		}
		revision, err := s.align(ctx)
		if err != nil {
			return err
		}
		s.update(func() { s.session = s })
		s.replica.SetProblem(string(ProblemFleetFailing), s.options.Name, nil)
		group.Go(func() error { return s.publish(ctx) })
		group.Go(func() error { return s.tend(ctx) })
		return s.follow(ctx, revision)
	})
	return group.Wait()
}

// claim takes the member's name. It never takes it from another process: one that has died loses it with its lease.
func (s *session) claim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	key := s.prefix + livePrefix + s.options.Member
	response, err := s.client.Get(ctx, key)
	if err != nil {
		return err
	}
	taken := fmt.Errorf("the name %s is taken in the fleet %s: give each member its own. After a crash, it is free within %s", s.options.Member, s.options.Name, s.options.TTL)
	var revision int64
	for _, kv := range response.Kvs {
		holder, err := decode[report](kv.Key, kv.Value)
		revision = kv.ModRevision
		if err != nil || holder.Process != s.process {
			return cmp.Or(err, taken)
		}
	}
	ours, err := s.commit(ctx, clientv3.Compare(clientv3.ModRevision(key), "=", revision), clientv3.OpPut(key, s.encodeReport(), clientv3.WithLease(s.lease)))
	if err == nil && !ours {
		return taken
	}
	return err
}

// take notes one key, and returns its entry if it has one.
func (s *session) take(kv *mvccpb.KeyValue, deleted bool) (_ *entry, err error) {
	key := strings.TrimPrefix(string(kv.Key), s.prefix)
	switch kind, name, _ := strings.Cut(key, "/"); {
	case key == headKey && deleted:
		s.head = seam.Position{}
	case key == headKey:
		s.head, err = decode[seam.Position](kv.Key, kv.Value)
	case kind+"/" == livePrefix || kind+"/" == healthPrefix:
		err = s.hear(name, kv, kind+"/" == livePrefix, deleted)
	case !deleted && (key == checkpointKey || kind+"/" == logPrefix):
		s.entries = s.entries + 1
		s.bytes = s.bytes + len(kv.Value)
		if key == checkpointKey {
			s.entries = 0
			s.bytes = 0
		}
		e, err := decode[entry](kv.Key, kv.Value)
		return &e, err
	}
	return nil, err
}

// follow applies the log as it grows.
func (s *session) follow(ctx context.Context, revision int64) error {
	for response := range s.client.Watch(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if err := response.Err(); err != nil {
			return fmt.Errorf("watch etcd: %w", err)
		}
		for _, event := range response.Events {
			e, err := s.take(event.Kv, event.Type == mvccpb.DELETE)
			if at := s.replica.Position(); err == nil && e != nil && e.Lineage == at.Lineage && e.Sequence == at.Sequence+1 {
				err = s.apply([]entry{*e}, false)
			}
			if err != nil {
				return err
			}
		}
		if s.head != s.replica.Position() {
			return errors.New("the fleet's log has been wiped, or begun anew")
		}
		if !slices.Contains(s.replica.Members(), s.options.Member) {
			return errors.New("this member was retired while it was running, and joins again")
		}
		// The first member that is live does the trimming or, if it does not, any.
		if s.entries >= checkpointEvery || s.bytes > checkpointBytes {
			s.mu.Lock()
			overdue := s.entries >= 2*checkpointEvery || s.bytes > 2*checkpointBytes
			if overdue || len(s.peers) > 0 && slices.Min(slices.Collect(maps.Keys(s.peers))) == s.options.Member {
				s.entries = 0
				s.bytes = 0
				wake.Nudge(s.overgrown)
			}
			s.mu.Unlock()
		}
	}
	return errors.New("etcd has ended the watch")
}

// tend keeps the log short, sees that it is still there, and tells the others what this member's checks say.
func (s *session) tend(ctx context.Context) error {
	var told string
	verify := time.NewTicker(2 * time.Second)
	defer verify.Stop()
	for check := time.After(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.overgrown:
			if s.replica.Whole() {
				s.replica.SetProblem(string(ProblemFleetFailing), "log", s.trim(ctx))
			}
		case <-verify.C:
			if s.rolledBack(ctx) {
				return errors.New("etcd has been restored from a backup")
			}
		case <-check:
			s.mu.Lock()
			now := s.health
			s.mu.Unlock()
			if now != told && s.tell(ctx, healthPrefix, now) == nil {
				told = now
			}
			check = time.After(reviewInterval / 4)
		}
	}
}

// tell writes one of this member's own keys.
func (s *session) tell(ctx context.Context, kind, value string) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	_, err := s.client.Put(ctx, s.prefix+kind+s.options.Member, value, clientv3.WithLease(s.lease))
	return err
}
