package acme

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// poll is how often the wanted hosts are looked at, and lockPoll how often a lock is tried.
	poll     = 250 * time.Millisecond
	lockPoll = time.Second
	// longestSleep bounds how late a step of the clock is noticed.
	longestSleep = time.Minute
	// maxAtOnce bounds the hosts for which the authority is being asked something.
	maxAtOnce = 32
)

// A manager gives each wanted host a goroutine, so that none waits for another.
type manager struct {
	store   Store
	started time.Time
	orders  *rate.Limiter
	slots   chan struct{}
	// locks has the names of those that this process holds.
	locks sync.Map
}

// Run keeps the wanted hosts in certificates until ctx ends.
func Run(ctx context.Context, store Store) {
	m := &manager{
		store:   store,
		started: time.Now(),
		orders:  rate.NewLimiter(rate.Every(orderInterval), orderBurst),
		slots:   make(chan struct{}, maxAtOnce),
	}
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { m.forgetSpent(ctx) })
	group.Go(func() { m.sweep(ctx) })

	var c *client
	keepers := map[string]context.CancelFunc{}
	for wake.Pause(ctx, poll) {
		authority, hosts := store.Wanted()
		moved := c == nil || c.Authority != authority
		for name, stop := range keepers {
			if _, wanted := slices.BinarySearch(hosts, name); !wanted || moved {
				stop()
				delete(keepers, name)
			}
		}
		if moved || len(hosts) == 0 {
			c = &client{Authority: authority, store: store}
			store.Report(nil)
		}
		for _, name := range hosts {
			if keepers[name] == nil {
				k := &keeper{manager: m, client: c, name: name}
				k.wanted, keepers[name] = context.WithCancel(ctx) //nolint:fatcontext,gosec // each is one keeper's
				group.Go(func() { k.run(ctx) })
			}
		}
	}
}

// forgetSpent leaves a certificate until it expires, since its host may well come back.
func (m *manager) forgetSpent(ctx context.Context) {
	for wake.Pause(ctx, longestSleep) {
		var change Change
		_, hosts := m.store.Wanted()
		for _, h := range m.store.Hosts() {
			if _, wanted := slices.BinarySearch(hosts, h.Name); !wanted && h.isSpent(time.Now()) {
				change.Forget = append(change.Forget, h.Name)
			}
		}
		if len(change.Forget) > 0 {
			_ = m.store.Save(ctx, change) // the next round tries again
		}
	}
}

// inTurn runs a function once there is a slot, unless ctx ends first.
func (m *manager) inTurn(ctx context.Context, do func()) {
	select {
	case m.slots <- struct{}{}:
		defer func() { <-m.slots }()
		do()
	case <-ctx.Done():
	}
}

// tryLock keeps a name from this process and from the other members, unless one of them has it.
func (m *manager) tryLock(ctx context.Context, name string) (unlock func(), ok bool) {
	if _, busy := m.locks.LoadOrStore(name, true); busy {
		return nil, false
	}
	unlockFleet, err := m.store.Lock(ctx, name)
	if err != nil {
		m.locks.Delete(name)
		return nil, false
	}
	return func() {
		unlockFleet()
		m.locks.Delete(name)
	}, true
}

// holding waits for a lock, and runs a function under it.
func (m *manager) holding(ctx context.Context, name string, do func() error) error {
	for {
		if unlock, ok := m.tryLock(ctx, name); ok {
			defer unlock()
			return do()
		}
		if !wake.Pause(ctx, poll) {
			return context.Cause(ctx)
		}
	}
}

// exclusively runs a change to a host's present row, unless someone else is making one or has just done so.
func (m *manager) exclusively(ctx context.Context, seen Host, change func(Host)) {
	unlock, ok := m.tryLock(ctx, "host/"+seen.Name)
	if !ok {
		return
	}
	defer unlock()
	if now := m.store.Host(seen.Name); now.PEM == seen.PEM && now.Last.Equal(seen.Last) {
		change(now)
	}
}
