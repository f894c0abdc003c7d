package lb

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/statedir"
)

// Controller keeps one HAProxy in step with a store of services and endpoints.
type Controller struct {
	store    *store
	history  *history
	progress progress
	problems *problems
	host     haproxy.Host
	lookup   lookup
	// release frees the state folder.
	release func() error
	used    atomic.Bool
}

// New validates config and takes its state folder, which it creates if need
// be. It starts nothing. Run gives the folder back; so does Close, for a
// Controller that is never run.
func New(config Config) (*Controller, error) {
	config, err := prepare(config)
	if err != nil {
		return nil, err
	}
	binary, err := haproxy.Find(context.Background(), config.HAProxy.Binary)
	if err != nil {
		return nil, err
	}
	dir, err := statedir.Open(config.StateDir)
	if errors.Is(err, statedir.ErrLocked) {
		return nil, errorf(ErrLocked, "%w", err)
	} else if err != nil {
		return nil, err
	}
	c := newController(config, haproxy.NewProcess(binary, config.StateDir), dir.Secret)
	c.release = dir.Close
	if _, err := c.configure(config, "start-up"); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return c, nil
}

func prepare(config Config) (Config, error) {
	if err := config.Validate(); err != nil {
		return config, err
	}
	return config.withDefaults()
}

func newController(config Config, host haproxy.Host, secret []byte) *Controller {
	history := &history{logger: config.Logger}
	c := &Controller{
		store: newStore(history), history: history, problems: &problems{history: history},
		host: host, lookup: net.DefaultResolver.LookupNetIP, release: func() error { return nil },
	}
	c.store.secret = secret
	return c
}

// Run starts HAProxy, or adopts the one that is running in the state folder,
// and keeps it in step until ctx ends. Then it stops HAProxy gracefully, unless
// KeepRunning is set, and returns nil. It fails only if HAProxy cannot be
// started the first time; after that it retries, and reports through Status.
//
// Run leaves no goroutine behind, and may be called once.
func (c *Controller) Run(ctx context.Context) error {
	if c.used.Swap(true) {
		return ErrClosed
	}
	helpers, stopHelpers := context.WithCancel(ctx)
	var group sync.WaitGroup
	group.Go(func() { c.followNames(helpers) })
	group.Go(func() { c.reviewProblems(helpers) })
	err := newReconciler(c).run(ctx)
	stopHelpers()
	group.Wait()
	return errors.Join(err, c.close(err))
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
	return c.release()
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
	which := func(i int, err error) error {
		if len(events) > 1 {
			return fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
		}
		return err
	}
	var addresses []string
	for i, ev := range events {
		if err := ev.validate(); err != nil {
			return 0, which(i, err)
		}
		if ev.Address != "" {
			addresses = append(addresses, ev.Address)
		} else if ev.Type == Start { // it may have come back at another IP address
			for e := range endpoints.all(c.store.view(), byName, ev.Service, ev.ID) {
				addresses = append(addresses, e.Address)
			}
		}
	}
	a := actor{owner: owner, reserved: c.reserved, names: c.lookup.resolve(context.Background(), addresses)}
	return c.store.update(origin{}, func(tx *txn) error {
		for i, ev := range events {
			if err := tx.apply(a, ev); err != nil {
				return which(i, err)
			}
		}
		return nil
	})
}

// reserved reports whether an owner's rows come from this Controller's own config.
func (c *Controller) reserved(owner string) bool {
	return owner == configOwner
}

// Configure replaces the listeners, the settings, and the services of the
// owner "config", all or nothing. It undoes no drain, stop or hold.
//
// StateDir and HAProxy.Binary cannot change, and Logger is ignored.
func (c *Controller) Configure(config Config) (Revision, error) {
	config, err := prepare(config)
	if err != nil {
		return 0, err
	}
	var f faults
	fixed := func(field, was, is string) {
		if was != is {
			f.add(field, fmt.Errorf("cannot change from %q without a restart", was))
		}
	}
	present := c.store.view().settings()
	fixed("state_dir", present.StateDir, config.StateDir)
	fixed("haproxy.binary", present.HAProxy.Binary, config.HAProxy.Binary)
	if err := f.err(); err != nil {
		return 0, err
	}
	return c.configure(config, "the config changed")
}

func (c *Controller) configure(config Config, cause string) (Revision, error) {
	services := config.Services
	config.Services, config.Logger = nil, nil
	names := c.lookup.resolve(context.Background(), addressesOf(services))
	return c.store.update(origin{caller: configOwner, cause: cause}, func(tx *txn) error {
		old := tx.settings()
		changed := !reflect.DeepEqual(old, &config)
		if changed {
			settings.put(tx, &config)
			tx.revised, tx.touched.settings = true, true
		}
		if changed && old != nil {
			tx.record(Record{Kind: KindConfigured, Owner: configOwner})
		}
		tx.replace(configOwner, services, names)
		if changed && old != nil { // routes follow the listeners
			for _, name := range tx.serviceNames() {
				tx.redefine(name)
			}
		}
		return nil
	})
}
