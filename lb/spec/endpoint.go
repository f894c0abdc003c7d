package spec

// Endpoint is one instance of a service.
type Endpoint struct {
	// ID, with the service and the owner, is the endpoint's identity, and names
	// HAProxy's server: letters, digits and "-_.:".
	ID string `json:"id"`
	// Address is "host:port". The host is an IP address, or a name that has
	// one, which is looked up again every few seconds. IPv4 is preferred.
	// A Unix socket is "unix:/path".
	// A source may leave it empty for an endpoint that is stopped, which then keeps the one it had.
	Address string `json:"address"`
	// Node is the machine that it runs on.
	Node string `json:"node,omitempty"`
	// Weight is its share of the traffic, from 1 to 256. Default 100.
	Weight int `json:"weight,omitempty"`
	// Backup takes traffic only while no other endpoint can.
	Backup bool `json:"backup,omitempty"`
	// Run is any token that changes when its process restarts, such as the start time.
	Run string `json:"run,omitempty"`
	// Phase is what its owner knows of its process. Only a change of Phase has
	// an effect, so repeating a snapshot never undoes someone's drain or stop.
	Phase Phase `json:"phase,omitempty"`
	// Reason is the owner's word on why it is in that Phase, and is only shown.
	Reason string `json:"reason,omitempty"`
	// Remembered is for a lb.Source that repeats what it last saw, because it cannot look now. That does not confirm the Address.
	Remembered bool `json:"-"`
}

// Phase is what an owner's [Snapshot] says of an endpoint's process.
type Phase string

// The phases. A change from draining or stopped to running or unready is a
// re-add. So is one from unready to running, but for a run's first readiness.
const (
	PhaseRunning  Phase = ""         // running, or the owner cannot tell
	PhaseUnready  Phase = "unready"  // running, and not fit for traffic; requests in flight finish
	PhaseDraining Phase = "draining" // about to stop; it does not rejoin by itself
	PhaseStopped  Phase = "stopped"
)
