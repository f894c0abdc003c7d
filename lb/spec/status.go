package spec

import (
	"time"
)

// Status is the state of a lb.Controller at one revision.
type Status struct {
	Revision Revision `json:"revision"`
	// Ready is what lb.Controller.Ready reports.
	Ready bool `json:"ready"`
	// AwaitsChecks is whether an endpoint that has just come in still waits for its health check to decide,
	// or for its source to confirm its address.
	AwaitsChecks bool                `json:"awaits_checks,omitempty"`
	HAProxy      HAProxyStatus       `json:"haproxy"`
	Problems     []Problem           `json:"problems"`
	Services     []ServiceStatus     `json:"services"`
	Holds        []HoldStatus        `json:"holds,omitempty"`
	Overrides    []Override          `json:"overrides,omitempty"`
	Certificates []CertificateStatus `json:"certificates,omitempty"`
	ACME         []ACMEStatus        `json:"acme,omitempty"`
	Sources      []SourceStatus      `json:"sources,omitempty"`
}

// HAProxyStatus describes the running HAProxy.
type HAProxyStatus struct {
	Version string `json:"version,omitempty"`
	// Master and Worker are process ids, and are 0 while HAProxy is not running.
	Master int `json:"master,omitempty"`
	Worker int `json:"worker,omitempty"`
	// OldWorkers counts the workers that reloads have left finishing their connections.
	OldWorkers int `json:"old_workers"`
	// Reloads counts the reloads that this Controller has made.
	Reloads int `json:"reloads"`
	// PendingReload is the reason for a reload that has yet to be made.
	PendingReload string `json:"pending_reload,omitempty"`
}

// ServiceStatus is the state of one service.
type ServiceStatus struct {
	Name string `json:"name"`
	// Owner is whose definition is in force. It is empty if nobody defines the service.
	Owner string `json:"owner,omitempty"`
	// Waits is whether all its requests wait for an endpoint when the last one stops serving: see [Timeouts.Unserved].
	// It is false for TCP, whose wait is cut short, and beside a config of the user's own, whose frontends do not wait.
	Waits bool `json:"waits,omitempty"`
	// Checked is whether it has a health check.
	Checked bool `json:"checked,omitempty"`
	// Recent is nil if it has had no request lately. It has them as their clients saw them.
	Recent    *Recent          `json:"recent,omitempty"`
	Endpoints []EndpointStatus `json:"endpoints"`
}

// EndpointStatus is the state of one endpoint.
type EndpointStatus struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	Owner   string `json:"owner"`
	Address string `json:"address"`
	Node    string `json:"node"`
	Weight  int    `json:"weight"`
	Backup  bool   `json:"backup,omitempty"`
	Run     string `json:"run,omitempty"`
	// Generation rises by one at each re-add.
	Generation uint64 `json:"generation"`

	State State `json:"state"`
	// Reason says why it is in that state, and Since from when.
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// InFlight is the work open on it at its drain's last count.
	InFlight int `json:"in_flight,omitempty"`
	// RejoinAt is when a drained endpoint will be re-added, unless it is stopped or held first.
	RejoinAt time.Time `json:"rejoin_at,omitzero"`
	// Hold is the narrowest one that covers it, if any does: the one to release.
	Hold *Selector `json:"hold,omitempty"`
	// Recent is nil if it has had no request lately. It counts each try, so also a failure that a replay has mended.
	Recent *Recent `json:"recent,omitempty"`
}

// Selector returns the one that picks just this endpoint.
func (e EndpointStatus) Selector() Selector {
	return Selector{Service: e.Service, ID: e.ID, Owner: e.Owner}
}

// Recent is what requests, or for TCP connections, have met in the last minute.
type Recent struct {
	Requests uint64 `json:"requests"`
	// Failures counts those that got a 5xx, were refused, were cut off or timed out.
	Failures uint64 `json:"failures"`
	// P50, P95 and P99 are percentiles of the time until a response's headers, or until the failure.
	// They are 0 for TCP. In JSON they are nanoseconds.
	P50 time.Duration `json:"p50,omitempty"`
	P95 time.Duration `json:"p95,omitempty"`
	P99 time.Duration `json:"p99,omitempty"`
}

// State is where an endpoint is in its life.
type State string

// The states. Only a serving endpoint gets new clients.
const (
	Starting State = "starting" // its health check has not passed yet, or its source has yet to confirm its address
	Serving  State = "serving"
	Down     State = "down"     // its health check fails, it is ejected, or its owner says that it is no longer ready
	Standby  State = "standby"  // it is healthy, and does not have the role that its check asks for
	Draining State = "draining" // it gets sticky clients only
	Drained  State = "drained"  // out until it is re-added, or RejoinAfter passes
	Stopped  State = "stopped"  // out until it is re-added
	Held     State = "held"     // out until it is released
)

// HoldStatus is an operator's lasting word that endpoints stay out of rotation.
// It also covers endpoints that come to match it later.
type HoldStatus struct {
	Selector
	// By is who set it.
	By    string    `json:"by,omitempty"`
	Cause string    `json:"cause,omitempty"`
	Since time.Time `json:"since"`
}

// RouteStatus is a route that is in force.
type RouteStatus struct {
	Listener string `json:"listener"`
	// Match describes the requests that it takes, with its conditions. It hides a value whose name says that it is a secret.
	Match string `json:"match"`
	// Service is the one that has the route, and Owner whose definition of that is in force.
	Service string `json:"service"`
	Owner   string `json:"owner"`
	// Split has the shares, with any shift, unless the service gets all.
	Split []Share `json:"split,omitempty"`
	// Sent has the weights by which requests are really shared, while some side of Split cannot serve.
	Sent []Share `json:"sent,omitempty"`
	// Rules has the key of each rule in InForce, once.
	Rules []string `json:"rules,omitempty"`
	// InForce has every rule that its requests can meet, and "maintenance" during one.
	InForce []RuleStatus `json:"in_force,omitempty"`
	// Certificate names the one that clients of its host get, on a listener that ends TLS.
	Certificate string `json:"certificate,omitempty"`
}

// RuleStatus is one rule of a [RouteStatus].
type RuleStatus struct {
	// Key is the config file's, such as "allow". Value is as a file has it on one line, with secrets left out.
	Key   string `json:"key"`
	Value string `json:"value"`
	// From is "route", "service NAME", "listener NAME", or the route that it is inherited from for some requests.
	From string `json:"from"`
}

// Histogram counts durations.
type Histogram struct {
	Count uint64
	Sum   time.Duration
	// AtMost counts, for each of some bounds, the durations that were within it.
	AtMost map[time.Duration]uint64
}

// ACMEStatus is how things stand with a host that is to have its certificate by ACME.
type ACMEStatus struct {
	Host string `json:"host"`
	// Expires is when the host's certificate ends, if it has one.
	Expires time.Time `json:"expires,omitzero"`
	// Ordering is whether an order is under way.
	Ordering bool `json:"ordering,omitempty"`
	// Error is why the last order failed, and NextTry is when the next may begin.
	Error   string    `json:"error,omitempty"`
	NextTry time.Time `json:"next_try,omitzero"`
}

// CertificateStatus describes a certificate that is in force.
type CertificateStatus struct {
	Name     string    `json:"name"`
	Owner    string    `json:"owner"`
	Listener string    `json:"listener,omitempty"`
	Hosts    []string  `json:"hosts"`
	Begins   time.Time `json:"begins,omitzero"`
	Expires  time.Time `json:"expires"`
}

// SourceStatus is the state of one lb.Source.
type SourceStatus struct {
	Name string `json:"name"`
	// LastSync is when it last reported, and is zero until it has.
	LastSync time.Time `json:"last_sync,omitzero"`
	// Revision is the revision of its first report. lb.Controller.Wait tells when that is live.
	Revision Revision `json:"revision,omitempty"`
	// Error is why it is failing.
	Error string `json:"error,omitempty"`
	// GraceUntil is when the removals that wait for EmptyGrace will be made.
	GraceUntil time.Time `json:"grace_until,omitzero"`
}

// Preview is what a change would do.
type Preview struct {
	// Changes has a sentence for each key that changes, in the config file's words, with secrets left out.
	Changes []string `json:"changes"`
	// Diff is the change to the part of HAProxy's files that the changed services use, in the unified format,
	// with secrets left out. Other services may use some of the same entries of maps.
	Diff string `json:"diff"`
	// Reload says why it would need a reload or force one, and is empty if the socket would do.
	Reload []string `json:"reload"`
	// Rejected says what would not be in force. It does not cover what only HAProxy can judge.
	Rejected []Problem `json:"rejected"`
}
