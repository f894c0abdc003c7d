// Package fleet makes several balancers act as one, through etcd.
//
// A [Member] puts each change into a log in etcd, and every member's Controller
// applies that log in order. A call returns when every member's HAProxy has the
// change, and otherwise names those that it could not hear from.
//
// Members share pushed endpoints, applied snapshots, drains, stops, holds and
// the secret of sticky cookies. Each keeps its own config and sources. Make all
// other changes through the Member: one that is made on the Controller itself
// reaches no other member, and may be undone.
//
// Traffic never depends on etcd. All methods are safe for concurrent use.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// Errors that callers can act on, with [errors.Is]. Those of [lb] are passed on.
var (
	// ErrUnavailable is a change that was refused, because this member is not in touch with the fleet.
	ErrUnavailable = errors.New("the fleet is unavailable, so nothing was changed")
	// ErrUnconfirmed is a change that some member may not have yet. It is safe to repeat.
	ErrUnconfirmed = errors.New("not every member has confirmed it")
)

// The kinds of problem that a Member adds to its Controller's.
const (
	ProblemFleetFailing    lb.ProblemKind = "fleet-failing"    // this member is not in touch with the fleet
	ProblemMemberUnheard   lb.ProblemKind = "member-unheard"   // another is not, and may still be serving
	ProblemMembersDisagree lb.ProblemKind = "members-disagree" // a node or endpoint is down for only some of them
)

// Options configure a [Member].
type Options struct {
	// Name is the fleet's name, and Member this balancer's name within it: letters, digits and "-_.".
	Name, Member string
	// Etcd says how to reach etcd. The member uses only the keys under "/lbctl/NAME/".
	// DialKeepAliveTime defaults to 10s, and DialKeepAliveTimeout and DialTimeout to 3s.
	Etcd clientv3.Config
	// TTL is how long a member may be silent before the others give up on it. Default 5s, and at least 2s.
	TTL time.Duration
}

type entry = replica.Entry

// Member is one balancer of a fleet.
type Member struct {
	options    Options
	controller *lb.Controller
	store      *store.Store
	// process tells this member from an earlier one, or another, of its name.
	process string
	// turn is held by the one call that is appending to the log.
	turn chan struct{}
	// reportChanged has a value when the report has changed.
	reportChanged chan struct{}

	mu sync.Mutex
	// session is nil while it is out of touch, which it has been since lost, because of fault.
	session *session
	lost    time.Time
	fault   error
	// report and health are its own, and peers holds the last word of each member that is live.
	report report
	health string // encoded
	peers  map[string]*peer
	// marks has the sequence number of each entry that a call is waiting for, or 0 until it is applied.
	marks map[string]uint64
	// changed tells of a change to any of those.
	changed wake.Signal
}

// New returns a member for a Controller, and starts nothing.
func New(controller *lb.Controller, options Options) (*Member, error) {
	for field, name := range map[string]string{"name": options.Name, "member": options.Member} {
		if err := valid.Name(name); err != nil {
			return nil, &lb.FieldError{Field: field, Err: err}
		}
	}
	if len(options.Etcd.Endpoints) == 0 {
		return nil, &lb.FieldError{Field: "etcd", Err: errors.New("at least one address is required")}
	}
	options.Etcd = withDefaults(options.Etcd)
	options.TTL = max(cmp.Or(options.TTL, 5*time.Second), 2*time.Second)
	m := &Member{
		options:       options,
		controller:    controller,
		store:         lb.StoreOf(controller),
		process:       rand.Text(),
		turn:          make(chan struct{}, 1),
		reportChanged: make(chan struct{}, 1),
		lost:          time.Now(),
		fault:         errors.New("this member has not joined yet"),
		marks:         map[string]uint64{},
	}
	m.store.Join(delegate{m})
	position := m.store.Position()
	m.report = report{Process: m.process, Position: position, Since: position.Sequence, Outcomes: map[uint64]outcome{}}
	return m, nil
}

// Apply is [lb.Controller.ApplyContext] on every member. It returns once all their
// HAProxies have the change, with the revision that this member is at.
func (m *Member) Apply(ctx context.Context, events ...lb.Event) (lb.Revision, error) {
	_, err := m.share(ctx, entry{Events: events}, nil)
	return m.store.Revision(), err
}

// Replace is [lb.Sink.ReplaceContext] on every member, and returns as Apply does.
func (m *Member) Replace(ctx context.Context, owner string, snapshot lb.Snapshot) (lb.Revision, error) {
	if len(snapshot.Listeners) > 0 {
		err := errors.New("each member has its own: give them in its config, or by a source")
		return 0, &lb.FieldError{Field: "listeners", Err: err}
	}
	_, err := m.share(ctx, entry{
		Owner:    owner,
		Snapshot: &snapshot,
		Caller:   snapshot.Caller,
		Cause:    snapshot.Cause,
	}, nil)
	return m.store.Revision(), err
}

// Restore is [lb.Controller.Restore] on every member, and returns as Apply does.
func (m *Member) Restore(ctx context.Context, backup []byte, caller string) (lb.Revision, error) {
	state, err := store.OpenBackup(backup)
	if err != nil {
		return 0, err
	}
	_, err = m.share(ctx, entry{Backup: state, Caller: caller, Cause: replica.RestoreCause}, nil)
	return m.store.Revision(), err
}

// Drain is [lb.Controller.Drain] on every member. It is finished when nothing is in flight on any.
func (m *Member) Drain(ctx context.Context, s lb.Selector, options lb.DrainOptions) (drain.Result, error) {
	ev := drainEvent(s, options)
	var first drain.Result
	for round := 1; ; round++ {
		began := time.Now()
		result, err := m.share(ctx, entry{Events: []lb.Event{ev}, Await: replica.Drained}, options.Progress)
		took := time.Since(began)
		if round == 1 || result.Outcome != drain.Finished {
			first = result
		}
		emptied := result.Outcome == drain.Finished || result.Outcome == drain.TimedOut && options.Cut
		if err != nil || !emptied || options.Hold || took < time.Second {
			return first, err
		}

		// On a member where the drain ended early, rejoin_after has been running since. Another round restarts it.
		if round < maxDrainRounds {
			continue
		}
		if took < outageLimit {
			return first, nil
		}
		const advice = "the endpoint may keep rejoining on one member while another drains it: hold it instead"
		return drain.Result{}, fmt.Errorf("%w: %s", ErrUnconfirmed, advice)
	}
}

const maxDrainRounds = 3

func drainEvent(s lb.Selector, options lb.DrainOptions) lb.Event {
	ev := eventOn(s, options.Timeout)
	ev.Type = lb.Drain
	if options.Hold {
		ev.Type = lb.Hold
	}
	ev.Run = options.Run
	ev.Cut = options.Cut
	ev.Caller = options.Caller
	ev.Cause = options.Cause
	return ev
}

// WaitServing is [lb.Controller.WaitServing] on every member. It waits until ctx's deadline, or else a minute.
func (m *Member) WaitServing(ctx context.Context, s lb.Selector) error {
	ev := eventOn(s, time.Minute)
	if deadline, ok := ctx.Deadline(); ok {
		ev.Timeout = time.Until(deadline) * 9 / 10 // so that there is time to hear why not
	}
	_, err := m.share(ctx, entry{Events: []lb.Event{ev}, Await: replica.Serving}, nil)
	return err
}

func eventOn(s lb.Selector, timeout time.Duration) lb.Event {
	return lb.Event{Service: s.Service, ID: s.ID, Owner: s.Owner, Node: s.Node, Address: s.Address, Timeout: timeout}
}

// Retire forgets a member that is gone for good, so that changes no longer wait
// for it. See to it first that its HAProxy gets no traffic. If it runs again, it joins again.
func (m *Member) Retire(ctx context.Context, name, caller string) error {
	m.mu.Lock()
	live := m.peers[name] != nil
	inTouch := m.session != nil
	fault := m.fault
	m.mu.Unlock()

	members := m.store.Members()
	switch {
	case !inTouch:
		return fmt.Errorf("%w: %w", ErrUnavailable, fault)
	case !slices.Contains(members, name):
		return &lb.FieldError{Err: fmt.Errorf("%.60q is not one of the members: %s", name, strings.Join(members, ", "))}
	case live:
		return &lb.FieldError{Err: fmt.Errorf("%s is running: stop its lbctl first", name)}
	}
	_, err := m.append(ctx, entry{Retire: name, Caller: caller})
	return err
}

// share appends an entry to the log, and waits for its outcome on every member.
func (m *Member) share(ctx context.Context, e entry, progress func(drain.Result)) (drain.Result, error) {
	sequence, err := m.append(ctx, e)
	if err != nil {
		return drain.Result{}, err
	}
	return m.gather(ctx, sequence, progress)
}

// update changes what mu guards, and wakes all who wait.
func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.changed.Broadcast()
}

// await calls done, with mu held, until it is true. It does so at each change, and each second for what depends on the time.
func (m *Member) await(ctx context.Context, done func() bool) error {
	for {
		m.mu.Lock()
		ok := done()
		changed := m.changed.Next()
		m.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
