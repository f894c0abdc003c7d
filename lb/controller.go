package lb

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/statedir"
	"github.com/lbctl/lbctl/internal/store"
)

// logPatience is how long a Controller that is closing waits for its logger.
const logPatience = 2 * time.Second

// Controller keeps one HAProxy in step with a store of services and endpoints.
type Controller struct {
	store *store.Store
	loop  *reconcile.Loop
	feeds feeds
	// release frees the state folder.
	release func() error
	used    atomic.Bool
	// configuring makes a change of config, with the sources that it starts and stops, one step.
	configuring sync.Mutex
	// followed is the config in force if that names files, and is otherwise nil.
	followed atomic.Pointer[readConfig]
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
	log := logqueue.New(config.Logger)
	host, err := newHost(context.Background(), config, log)
	if err != nil {
		return nil, err
	}
	dir, err := statedir.Open(config.StateDir)
	if errors.Is(err, statedir.ErrLocked) {
		return nil, fault.Errorf(ErrLocked, "%w", err)
	}
	if err != nil {
		return nil, err
	}

	c := newController(store.Options{Host: host, Disk: dir, Secret: dir.Secret, Log: log, Boot: haproxy.Boot()})
	c.release = dir.Close
	if err := c.open(config); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return c, nil
}

// prepare refuses a config that cannot be used even in part, and fills in its defaults.
func prepare(config Config) (Config, error) {
	if err := fault.Fatal(config.Validate()); err != nil {
		return config, err
	}
	if dns := config.ACME.DNS; dns.Provider != "" && dns.Client == nil {
		return config, &FieldError{Field: "acme.dns", Err: errors.New("has a Provider's name, and no Client")}
	}
	return config.withDefaults()
}

func newHost(ctx context.Context, config Config, log *logqueue.Queue) (haproxy.Host, error) {
	process, err := newProcess(ctx, config, log)
	h := config.HAProxy
	if process == nil || h.MasterSocket == "" || err != nil && h.Binary != defaultBinary { // a sidecar may have no binary
		return process, err
	}
	attached := haproxy.Attach(process.Files, h.MasterSocket)
	attached.Log = log
	return attached, nil
}

// newProcess returns a process beside its error if there is no binary.
func newProcess(ctx context.Context, config Config, log *logqueue.Queue) (*haproxy.Process, error) {
	h := config.HAProxy
	if h.BaseConfig != "" {
		if _, err := os.Stat(h.BaseConfig); err != nil {
			return nil, &FieldError{Field: "haproxy.base_config", Err: err}
		}
	}
	binary, err := haproxy.Find(ctx, h.Binary)
	process := haproxy.NewProcess(haproxy.Files{Dir: config.StateDir, Binary: binary.Path, Base: h.BaseConfig})
	process.Log = log
	process.NoLua = binary.NoLua
	if config.AccessLog == "stdout" { // and not otherwise: HAProxy may outlive us, and would hold a pipe open
		process.Stdout = os.Stdout
	}
	return process, err
}

// newController returns a Controller with an empty store.
func newController(options store.Options) *Controller {
	c := &Controller{release: func() error { return nil }}
	options.Alive = c.Alive
	c.store = store.New(options)
	c.loop = reconcile.New(c.store.ForLoop(), options.Host, c.store.Meter())
	return c
}

// open loads what is stored, and puts config in force.
func (c *Controller) open(config Config) error {
	if err := c.store.Open(); err != nil {
		return err
	}
	_, err := c.configure(context.Background(), config, true)
	if errors.Is(err, ErrRejected) {
		return nil // it shows as a problem
	}
	return err
}

// Run starts HAProxy, or adopts the one that is running, and keeps it in step
// until ctx ends. Then it stops HAProxy gracefully, unless KeepRunning or
// MasterSocket is set, and returns nil. It fails early only if HAProxy cannot
// be started the first time; after that it retries, and reports through Status.
//
// Run may be called once. It leaves no goroutine behind, but for one that is stuck in the Logger.
func (c *Controller) Run(ctx context.Context) error {
	if c.used.Swap(true) {
		return ErrClosed
	}
	helpers, stopHelpers := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	group.Go(func() { c.store.Run(helpers) })
	group.Go(func() { c.feeds.run(helpers) })
	group.Go(func() { c.followNamedFiles(helpers) })
	group.Go(func() { c.runACME(helpers) })
	group.Go(func() { inspect.RecordProblems(helpers, c.store) })

	err := c.loop.Run(ctx)
	if err == nil {
		c.store.Seal() // so that the loop's last look at it misses nothing
		err = c.loop.Shutdown(context.WithoutCancel(ctx))
	}

	stopHelpers()
	group.Wait()
	return errors.Join(err, c.close(err))
}

// runACME orders nothing before HAProxy is there to answer.
func (c *Controller) runACME(ctx context.Context) {
	if !c.store.InMemory {
		_ = c.Wait(ctx, 0)
		acme.Run(ctx, c.store.ForACME())
	}
}

// Close gives back the state folder of a Controller that was never run. Otherwise it does nothing.
func (c *Controller) Close() error {
	if c.used.Swap(true) {
		return nil
	}
	return c.close(nil)
}

func (c *Controller) close(cause error) error {
	defer c.store.Log.Flush(logPatience)
	return errors.Join(c.store.Close(cause), c.release())
}
