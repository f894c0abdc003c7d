package reconcile

import (
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Observation is something that the loop tells its [Store]. It is one of the types in this file.
type Observation interface{ observation() }

// About is an observation about a state that may not be the last one taken.
type About struct {
	State State
	Observation
}

// What HAProxy has shown of its servers.
type (
	// HealthChanged lists the servers whose checks say otherwise than the wanted model does.
	HealthChanged []Health
	// RolesChanged lists the servers that have gone on standby, or have left it.
	RolesChanged []Role
	// DrainsCounted has what has become of each of [State.Drains], in their order.
	DrainsCounted []drain.Drain
	// Repaired lists what someone else had changed, and the loop has put right.
	Repaired []Repair
)

// ExistingSeen is a backend of the user's own config, with its servers as they were wanted, and as HAProxy then had them.
type ExistingSeen struct {
	Backend string
	haproxy.Existing
	Wanted, Live []render.Server
}

// Health is a server as HAProxy shows it.
type Health struct {
	Backend string
	Server  render.Server
}

// Role says whether a server is healthy, and in another role than the one that its check asks for.
type Role struct {
	Backend string
	Server  render.Server
	Standby bool
}

// Repair is one thing that the audit corrected. For a route, Backend and Server are empty.
type Repair struct {
	Backend, Server string
	Before, After   string
}

// What HAProxy has made of the config.
type (
	// Accepted says that HAProxy runs the frame, and the settings of these services.
	Accepted struct{ Services []string }
	// Loaded says that a new worker has started, which settles all of [State.Readds].
	Loaded struct{}
	// ServicesRefused has HAProxy's words on each service that it would not load.
	ServicesRefused map[string]string
	// FrameRefused says why HAProxy would not load the frame.
	FrameRefused struct{ Cause error }
	// ServicePasses says that a definition that HAProxy refused passes its check now.
	ServicePasses struct{ Service, Owner string }
	// FramePasses says the same of [Settings.RefusedFrame].
	FramePasses struct{}
	// CertificateRefused says why HAProxy would not load a certificate. With a nil Err, that one has been replaced.
	CertificateRefused struct {
		ID  string
		Err error
	}
)

// What has happened to the process.
type (
	// Started says that HAProxy was started or adopted.
	Started struct{ Message string }
	// Reloaded says why the loop reloaded HAProxy.
	Reloaded struct {
		Class  ReloadClass
		Reason string
	}
	// ReloadedByOthers names the worker that someone else's reload started.
	ReloadedByOthers struct{ Worker int }
	// WorkerEnded says that a worker was ended: to make room for another, or because it was frozen.
	WorkerEnded struct{ Cause, Message string }
	// Problem begins a condition or, with a nil Err, ends it. Either may be repeated.
	Problem struct {
		Condition Condition
		Err       error
	}
	// WentLive tells how long one change took to be confirmed.
	WentLive struct{ After time.Duration }
)

// ReloadClass is the chief reason for a reload. Its values appear in the metrics.
type ReloadClass string

// The classes of reload.
const (
	ReloadForeign ReloadClass = "foreign" // someone else's config or reload
	ReloadConfig  ReloadClass = "config"  // listeners or global settings
	ReloadService ReloadClass = "service"
	ReloadSocket  ReloadClass = "socket" // the socket could not make a change
	ReloadReadd   ReloadClass = "readd"
)

// Condition is a kind of [Problem].
type Condition int

// The conditions.
const (
	Unreachable Condition = iota
	ReloadFailing
	ConnectionsCut
	FilesUnwritable
	OldWorkerSilent
	DescriptorsLow
	LogFailing
	StateFileUnwritable
	FilesUnloadable
)

func (HealthChanged) observation()      {}
func (RolesChanged) observation()       {}
func (DrainsCounted) observation()      {}
func (ExistingSeen) observation()       {}
func (Repaired) observation()           {}
func (Accepted) observation()           {}
func (Loaded) observation()             {}
func (ServicesRefused) observation()    {}
func (FrameRefused) observation()       {}
func (ServicePasses) observation()      {}
func (FramePasses) observation()        {}
func (CertificateRefused) observation() {}
func (Started) observation()            {}
func (Reloaded) observation()           {}
func (ReloadedByOthers) observation()   {}
func (WorkerEnded) observation()        {}
func (Problem) observation()            {}
func (WentLive) observation()           {}
