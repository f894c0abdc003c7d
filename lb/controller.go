package lb

import (
	"context"
	"errors"
	"hash/maphash"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/resolve"
	"github.com/lbctl/lbctl/internal/statedir"
)

// Controller keeps one HAProxy in step with a store of services and endpoints.
type Controller struct {
	store     *store
	history   *history
	progress  progress
	problems  *problems
	rivalries rivalries
	feeds     feeds
	host      haproxy.Host
	lookup    resolve.Lookup
	// release frees the state folder.
	release func() error
	used    atomic.Bool
	// configuring makes a change of config, with the sources that it starts and stops, one step.
	configuring sync.Mutex
}

// New validates config, takes its state folder, which it creates if need be,
// and loads what is stored there. It starts nothing. Run gives the folder back;
// so does Close, for a Controller that is never run.
//
// A service with bad settings or routes does not make New fail: it is rejected
// alone, and shows as a [Problem]. [Config.Validate] reports those too.
func New(config Config) (*Controller, error) {
	config, err := prepare(config)
	if err != nil {
		return nil, err
	}
	host, err := newHost(context.Background(), config)
	if err != nil {
		return nil, err
	}
	dir, err := statedir.Open(config.StateDir)
	if errors.Is(err, statedir.ErrLocked) {
		return nil, errorf(ErrLocked, "%w", err)
	} else if err != nil {
		return nil, err
	}
	c := newController(config, host, dir.DB, dir.Secret)
	c.release = dir.Close
	if err := c.open(config); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return c, nil
}

func prepare(config Config) (Config, error) {
	if err := fatal(config.Validate()); err != nil {
		return config, err
	}
	return config.withDefaults()
}

func newHost(ctx context.Context, config Config) (haproxy.Host, error) {
	h := config.HAProxy
	if h.BaseConfig != "" {
		if _, err := os.Stat(h.BaseConfig); err != nil {
			return nil, &FieldError{Field: "haproxy.base_config", Err: err}
		}
	}
	binary, err := haproxy.Find(ctx, h.Binary)
	files := haproxy.Files{Dir: config.StateDir, Binary: binary, Base: h.BaseConfig}
	if h.MasterSocket != "" && (err == nil || h.Binary == defaultBinary) { // a sidecar may have no binary
		return haproxy.Attach(files, h.MasterSocket), nil
	}
	process := haproxy.NewProcess(files)
	if config.AccessLog == "stdout" { // and not otherwise: HAProxy may outlive us, and would hold a pipe open
		process.Stdout = os.Stdout
	}
	return process, err
}

// newController returns one with an empty store. Without a disk, nothing is stored.
func newController(config Config, host haproxy.Host, disk journal.Disk, secret []byte) *Controller {
	journal := journal.New(disk)
	history := &history{logger: config.Logger, journal: journal, stats: newStats()}
	c := &Controller{
		history: history,
		problems: &problems{
			history:  history,
			raised:   map[problemKey]string{},
			rejected: map[string][]Problem{},
			notes:    map[string][]Note{},
		},
		rivalries: rivalries{seed: maphash.MakeSeed(), owners: map[string]*rivalry{}},
		host:      host,
		lookup:    net.DefaultResolver.LookupNetIP,
		release:   func() error { return nil },
	}
	c.store = newStore(journal, history, secret, c.progress.latest)
	return c
}

// open loads what is stored, and puts config in force.
func (c *Controller) open(config Config) error {
	if err := c.store.restore(); err != nil {
		return err
	}
	if _, err := c.configure(config, true); !errors.Is(err, ErrRejected) {
		return err
	}
	return nil
}

// Run starts HAProxy, or adopts the one that is running, and keeps it in step
// until ctx ends. Then it stops HAProxy gracefully, unless KeepRunning or
// MasterSocket is set, and returns nil. It fails early only if HAProxy cannot
// be started the first time; after that it retries, and reports through Status.
//
// Run leaves no goroutine behind, and may be called once.
func (c *Controller) Run(ctx context.Context) error {
	if c.used.Swap(true) {
		return ErrClosed
	}
	helpers, stopHelpers := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	group.Go(func() { c.followNames(helpers) })
	group.Go(func() { c.followCertificateFiles(helpers) })
	group.Go(func() { c.reviewProblems(helpers) })
	group.Go(func() { c.runSources(helpers) })
	group.Go(func() { c.keepJournal(helpers) })
	group.Go(func() { c.store.runTimers(helpers) })

	loop := c.newLoop()
	err := loop.Run(ctx)
	if err == nil {
		c.store.close() // so that the loop's last look at it misses nothing
		err = loop.Shutdown(context.WithoutCancel(ctx))
	}

	stopHelpers()
	group.Wait()
	return errors.Join(err, c.close(err))
}

// keepJournal stores changes until ctx ends. It lets each go out to HAProxy
// first, since the two would compete for the cores, but does not wait out a reload.
func (c *Controller) keepJournal(ctx context.Context) {
	_ = c.progress.await(ctx, func(r reconcile.Report) (bool, error) { return r.Seen > 0, nil }) // the first state can be large
	yield := func(revision uint64) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		_ = c.progress.await(ctx, func(r reconcile.Report) (bool, error) { return r.Seen >= revision, nil })
	}
	c.store.journal.Run(ctx, yield, func(err error) { c.problems.set(ProblemStorageFailing, "state", err) })
}

// Close gives back the state folder of a Controller that was never run. Otherwise it does nothing.
func (c *Controller) Close() error {
	if c.used.Swap(true) {
		return nil
	}
	return c.close(nil)
}

func (c *Controller) close(cause error) error {
	c.store.close()
	if cause != nil {
		c.progress.end(errorf(ErrClosed, "%w", cause))
	} else {
		c.progress.end(ErrClosed)
	}
	c.history.close()
	return errors.Join(c.store.journal.Close(), c.release())
}

// Apply applies events in order: all of them or, with an error, none. It
// returns at once; [Controller.Wait] tells when HAProxy has the change.
//
// It acts as an operator: on any endpoint, whoever owns it. Only the owner can
// remove an endpoint or change its address.
func (c *Controller) Apply(events ...Event) (Revision, error) {
	return c.apply("", events)
}

func (c *Controller) apply(owner string, events []Event) (Revision, error) {
	a, err := c.actorFor(owner, events)
	if err != nil {
		return 0, err
	}
	return c.store.update(origin{}, func(tx *txn) error { return tx.applyAll(a, events) })
}

// actorFor validates events, and resolves their host names.
func (c *Controller) actorFor(owner string, events []Event) (actor, error) {
	var addresses []string
	for i, ev := range events {
		if err := ev.validate(); err != nil {
			return actor{}, inBatch(events, i, err)
		}
		if ev.Address != "" {
			addresses = append(addresses, ev.Address)
		} else if ev.Type == Start { // it may have come back at another IP address
			for e := range endpoints.All(c.store.view(), byHostName, ev.Service, ev.ID) {
				addresses = append(addresses, e.Address)
			}
		}
	}
	return actor{owner: owner, names: c.lookup.All(context.Background(), addresses)}, nil
}
