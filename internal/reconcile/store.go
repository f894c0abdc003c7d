package reconcile

import (
	"iter"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Store is the loop's whole view of what is wanted. The loop calls it from one goroutine.
type Store interface {
	// Changed has a value while there are changes to take.
	Changed() <-chan struct{}
	// Take returns what has changed since the last call. The first call returns everything.
	// It also compiles anew what putOff touched, unless that is nil.
	Take(putOff *Change) Update
	// Observe tells of something that HAProxy did, or said, about the state that was last taken.
	Observe(Observation)
	// Publish tells which changes are live.
	Publish(Report)
}

// Update is the changes to a store, compiled. The loop keeps its maps and backends, so the store must not change them.
type Update struct {
	Changes []Change

	// Frame is set if the settings changed. Certificates, Backends, Routes and Rules then have everything.
	Frame *Frame
	// Certificates is set if any changed.
	Certificates *certs.Pool
	// Backends has the backends that the changes touched, with nil for one that is gone.
	Backends map[string]*render.Backend
	// Routes has the map entries that they touched, with "" for one that is gone.
	Routes map[route.ID]string
	// Sites has, by its root, all the entries of each site that they touched: see [route.Compiler.Site].
	Sites map[route.ID]map[string]string
	// Rules has what those routes and sites count on, and the services whose definitions changed.
	Rules map[RuleUser][]rules.Part

	// Settings and State are as of the last of the changes.
	Settings Settings
	State    State
}

// Config returns the config for an Update that has everything, beside the user's own config, if there is one.
func (u Update) Config(base *worker.BaseConfig) render.Config {
	return u.model(base).config()
}

func (u Update) model(base *worker.BaseConfig) model {
	m, _ := newModel(u)
	f := framer{base: base, certificates: *u.Certificates}
	f.setFrame(&m, *u.Frame)
	return m
}

// Change lists what one transaction of the store touched.
type Change struct {
	// Revision is zero if it only noted something that HAProxy reported.
	Revision uint64
	// Owner is set if the change is that owner's snapshot.
	Owner string
	Made  time.Time

	Settings     bool
	Certificates bool
	// Rules is whether it may have changed the rules of a route, which a shift or a maintenance does not.
	Rules bool
	// LoginHosts is whether a host name in the URL of a verifier has another address.
	LoginHosts bool
	// Reload is whether someone asks for one.
	Reload bool
	// Services has the services whose definition changed, and Servers those whose endpoints did.
	Services, Servers set.Set[string]
	Routes            set.Set[route.ID]
}

// include adds what another change touched.
func (c *Change) include(other Change) {
	c.Settings = c.Settings || other.Settings
	c.Certificates = c.Certificates || other.Certificates
	c.Rules = c.Rules || other.Rules
	c.LoginHosts = c.LoginHosts || other.LoginHosts
	c.Services.AddAll(other.Services)
	c.Servers.AddAll(other.Servers)
	c.Routes.AddAll(other.Routes)
}

// Frame is the part of a config around the backends: the global settings and the frontends.
type Frame struct {
	// Global has no Base and no Confinement, which the loop finds out.
	Global render.Global
	// Frontends have no routes, and no real certificates.
	Frontends []render.Frontend
	// Kinds are the settings that new services most often have.
	Kinds []render.Pool
}

// Settings say how the loop is to work.
type Settings struct {
	ReloadInterval, AuditInterval time.Duration
	MaxOldWorkers                 int
	// MasterSocket is set if someone else runs HAProxy.
	MasterSocket string
	// KeepRunning leaves HAProxy serving after [Loop.Shutdown].
	KeepRunning bool

	// FrameAcceptance is what HAProxy has made of the frame.
	FrameAcceptance Acceptance
	// RefusedFrame is set while the frame in force takes the place of one that HAProxy refused.
	RefusedFrame *RefusedFrame
}

// State answers the questions that the loop seldom asks, so that an [Update] need not. It never changes.
type State interface {
	// Drains yields the drains that are under way, in order of backend.
	Drains() iter.Seq[Drain]
	// Readds yields the re-adds that have yet to get their forced reload.
	Readds() iter.Seq[Readd]
	// Ejections yields the servers that are out for how their requests have fared.
	Ejections() iter.Seq[Ejection]
	// RunStarts returns when each server of a backend was last added, re-added or moved.
	RunStarts(backend string) map[string]time.Time
	// Acceptance returns what HAProxy has made of the settings of a backend that is wanted.
	Acceptance(backend string) Acceptance
	// Unserved returns how long the requests of a backend that is wanted may wait for an endpoint.
	Unserved(backend string) time.Duration
	// DoubtWait returns how long they may wait for a source to confirm an address, or 0 if no server waits for that.
	DoubtWait(backend string) time.Duration
	// Existing returns the servers that are wanted in backends of the user's own config, in order of name.
	Existing() map[string][]render.Server
	// Refused returns the definitions of services that HAProxy refused.
	Refused() []RefusedService
}

// Drain is one server's.
type Drain struct {
	drain.Drain
	Server haproxy.ServerName
	// Cut says to end what is still open at the deadline.
	Cut bool
}

// Ejection is one server's.
type Ejection struct {
	Backend string
	// Server has the weight that it is to get back.
	Server render.Server
	Until  time.Time
}

// Readd is an endpoint that has come back.
type Readd struct {
	// Name is "service/id".
	Name string
	// Flapping is whether it keeps going and coming back.
	Flapping bool
}

// Acceptance is what HAProxy has made of some settings, which it may turn out to refuse.
type Acceptance int

// How far HAProxy has accepted the settings.
const (
	Untried Acceptance = iota // it has accepted no version of them
	Revised                   // it has accepted an earlier version, which is there to go back to
	Passed                    // it has accepted them as they are
)

// RefusedService is an owner's definition that HAProxy refused.
type RefusedService struct {
	Service, Owner string
	Reason         string
	// Compile returns its backend, to be tried again.
	Compile func() *render.Backend
}

// RefusedFrame is a frame that HAProxy refused.
type RefusedFrame struct {
	Reason string
	// Compile returns the frame, to be tried again.
	Compile func() Frame
}
