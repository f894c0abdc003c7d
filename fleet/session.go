package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A session is one connection to etcd: a client, a lease and a watch.
// Any failure ends it, and the next session reads everything again.
type session struct {
	*Member
	client *clientv3.Client
	prefix string
	lease  clientv3.LeaseID
	// goBackground runs a function on the side, until Run ends.
	goBackground func(func(context.Context))
	// head is the last that it has read. entries and bytes measure the log since its checkpoint.
	head           replica.Position
	entries, bytes int
	trimWanted     chan struct{}
	// watched is the revision of etcd's that it has taken in, and applying is set while it takes in more.
	watched  atomic.Int64
	applying atomic.Bool
	// unanswered has a value when a request has timed out.
	unanswered chan struct{}
}

// Run keeps the member in touch with the fleet until ctx ends, and then returns
// nil. It retries every failure, and shows it as a problem. Run the Controller beside it.
func (m *Member) Run(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { m.review(ctx) })
	retry := backoff.ExponentialBackOff{
		InitialInterval:     50 * time.Millisecond,
		MaxInterval:         time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
	servers := m.options.Etcd.Endpoints
	for {
		s := &session{
			Member:     m,
			prefix:     prefixOf(m.options.Name),
			trimWanted: make(chan struct{}, 1),
			unanswered: make(chan struct{}, 1),
		}
		s.goBackground = func(f func(context.Context)) { background.Go(func() { f(ctx) }) }
		err := s.run(ctx, servers)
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
		m.store.Problems().Set(ProblemFleetFailing, m.options.Name, err)
		wake.Pause(ctx, retry.NextBackOff())
		servers = m.responsiveServers(ctx)
	}
}

func (s *session) run(parent context.Context, servers []string) (err error) {
	config := s.options.Etcd
	config.Endpoints = servers
	if s.client, err = clientv3.New(config); err != nil {
		return s.unreachable(err)
	}
	defer func() { _ = s.client.Close() }()

	group, ctx := errgroup.WithContext(clientv3.WithRequireLeader(parent))
	requestCtx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	lease, err := s.client.Grant(requestCtx, int64(s.options.TTL/time.Second))
	if err != nil {
		return s.unreachable(err)
	}
	s.lease = lease.ID
	defer func() {
		if parent.Err() != nil { // so that a restart need not wait for the name
			revokeCtx, cancel := context.WithTimeout(context.WithoutCancel(parent), time.Second)
			defer cancel()
			_, _ = s.client.Revoke(revokeCtx, s.lease)
		}
	}()

	group.Go(func() error { return s.unreachable(s.keepLease(ctx)) })
	group.Go(func() error {
		if err := s.claim(ctx); err != nil {
			return err
		}
		revision, err := s.align(ctx)
		if err != nil {
			return err
		}
		s.watched.Store(revision)
		s.update(func() { s.session = s })
		s.store.Problems().Set(ProblemFleetFailing, s.options.Name, nil)
		group.Go(func() error { return s.publish(ctx) })
		group.Go(func() error { return s.maintain(ctx) })
		group.Go(func() error { return s.verify(ctx) })
		return s.follow(ctx, revision)
	})
	return group.Wait()
}

// keepLease renews the lease for as long as it can, and returns why it cannot.
func (s *session) keepLease(ctx context.Context) error {
	renewals, err := s.client.KeepAlive(ctx, s.lease)
	if err != nil {
		return err
	}
	for {
		if _, open := <-renewals; !open {
			return errors.New("this member's lease has lapsed")
		}
	}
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

	taken := fmt.Errorf("the name %s is taken in the fleet %s: give each member its own. After a crash, it is free within %s",
		s.options.Member, s.options.Name, s.options.TTL)
	var revision int64
	for _, kv := range response.Kvs {
		holder, err := decode[report](kv.Key, kv.Value)
		if err != nil {
			return err
		}
		if holder.Process != s.process {
			return taken
		}
		revision = kv.ModRevision
	}

	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
	claimed, err := s.commit(ctx, unchanged, clientv3.OpPut(key, s.encodeReport(), clientv3.WithLease(s.lease)))
	if err != nil {
		return err
	}
	if !claimed {
		return taken
	}
	return nil
}

// maintain keeps the log short, and tells the others what this member's checks say.
func (s *session) maintain(ctx context.Context) error {
	var published string
	check := time.After(0)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.trimWanted:
			if s.store.Whole() {
				s.store.Problems().Set(ProblemFleetFailing, "log", s.trim(ctx))
			}
		case <-check:
			s.mu.Lock()
			now := s.health
			s.mu.Unlock()
			if now != published {
				if err := s.putOwnKey(ctx, healthPrefix, now); err == nil {
					published = now
				}
			}
			check = time.After(reviewInterval / 4)
		}
	}
}

// putOwnKey writes one of this member's own keys.
func (s *session) putOwnKey(ctx context.Context, kind, value string) error {
	return s.request(ctx, func(ctx context.Context) error {
		_, err := s.client.Put(ctx, s.prefix+kind+s.options.Member, value, clientv3.WithLease(s.lease))
		return err
	})
}
