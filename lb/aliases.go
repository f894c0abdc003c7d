package lb

import "github.com/lbctl/lbctl/lb/spec"

// The plain data is declared, with its fields, in package spec. These names save a program from importing that too.

type (
	// ACME says where the listeners that have it on get their certificates.
	ACME = spec.ACME
	// DNSChallenge is how to answer the challenges of DNS-01.
	DNSChallenge = spec.DNSChallenge
	// DNSClient adds records to a zone, beside any of the same name, and deletes them.
	DNSClient = spec.DNSClient
	// ExternalAccount is the credentials that an authority gives out for binding.
	ExternalAccount = spec.ExternalAccount
	// Certificate is a TLS certificate with its key.
	Certificate = spec.Certificate
	// Endpoint is one instance of a service.
	Endpoint = spec.Endpoint
	// Phase is what an owner's [Snapshot] says of an endpoint's process.
	Phase = spec.Phase
	// FieldError is one fault in a [Config], [Snapshot] or [Event], and matches [ErrInvalid].
	FieldError = spec.FieldError
	// Revision numbers the changes to the store, from 1.
	Revision = spec.Revision
	// EventType says what happened to an endpoint, or is to be laid over a service.
	EventType = spec.EventType
	// Event is one change to the life of an endpoint, or to an [Override].
	Event = spec.Event
	// Selector picks endpoints.
	Selector = spec.Selector
	// Explanation says whether one thing gets traffic and, if it does not, where that stops.
	Explanation = spec.Explanation
	// Step is one stage on the way to traffic.
	Step = spec.Step
	// Request is an HTTP request for [Controller.ExplainRequest].
	Request = spec.Request
	// Health is a service's health check.
	Health = spec.Health
	// HealthType is a kind of health check.
	HealthType = spec.HealthType
	// Listener is a port on which HAProxy takes traffic.
	Listener = spec.Listener
	// Protocol is what a listener or a service speaks.
	Protocol = spec.Protocol
	// Override is what operators have laid over a service, whoever owns it.
	Override = spec.Override
	// Authorship says who set something, and when.
	Authorship = spec.Authorship
	// Shift sends a part of the requests on a service's routes to other services, under its rules and theirs.
	Shift = spec.Shift
	// Maintenance answers a service's requests with 503, or closes its connections.
	Maintenance = spec.Maintenance
	// Problem is a condition that needs someone's attention.
	Problem = spec.Problem
	// Reason is why something is rejected, in a form that suits a Kubernetes condition.
	Reason = spec.Reason
	// ProblemKind is the kind of a [Problem].
	ProblemKind = spec.ProblemKind
	// Record is one thing that happened.
	Record = spec.Record
	// Kind is the kind of a [Record].
	Kind = spec.Kind
	// Route sends requests to a service.
	Route = spec.Route
	// Match is how a route's path is compared.
	Match = spec.Match
	// Share is one service's part of a route that is split.
	Share = spec.Share
	// Rules say what to do to the requests of a [Service], or of one [Route].
	Rules = spec.Rules
	// BasicAuth asks for a name and a password.
	BasicAuth = spec.BasicAuth
	// ForwardAuth shows each request's headers to another server.
	ForwardAuth = spec.ForwardAuth
	// RateLimit answers 429 to a client that sends too many requests.
	RateLimit = spec.RateLimit
	// Size is a number of bytes.
	Size = spec.Size
	// Redirect answers with another URL.
	Redirect = spec.Redirect
	// Rewrite changes a request on its way to the service.
	Rewrite = spec.Rewrite
	// Respond gives a fixed answer.
	Respond = spec.Respond
	// CORS lets pages of other origins call the service.
	CORS = spec.CORS
	// Service is a set of endpoints, the routes that lead to them, and how they are balanced.
	Service = spec.Service
	// BackendMode says who writes a service's backend.
	BackendMode = spec.BackendMode
	// Balance is a way to pick an endpoint.
	Balance = spec.Balance
	// Replay says which requests are sent again after an endpoint hung up without an answer.
	Replay = spec.Replay
	// EndpointTLS is how to reach endpoints over TLS.
	EndpointTLS = spec.EndpointTLS
	// Timeouts are a service's limits on waiting.
	Timeouts = spec.Timeouts
	// SameSite says whether a browser sends a cookie with the requests that other sites cause.
	SameSite = spec.SameSite
	// RouteTimeouts are a route's own limits on waiting.
	RouteTimeouts = spec.RouteTimeouts
	// Sticky keeps each client on one endpoint.
	Sticky = spec.Sticky
	// Snippets are HAProxy config, written as given.
	Snippets = spec.Snippets
	// LogFormat is the form of the access log.
	LogFormat = spec.LogFormat
	// ReaddMode says how a re-added endpoint is confirmed.
	ReaddMode = spec.ReaddMode
	// HAProxy says which HAProxy to control.
	HAProxy = spec.HAProxy
	// SourceOptions say how far a [Source] is believed.
	SourceOptions = spec.SourceOptions
	// Snapshot is all that one owner wants.
	Snapshot = spec.Snapshot
	// Note tells why something is not balanced, or not as its owner was asked to.
	Note = spec.Note
	// Status is the state of a [Controller] at one revision.
	Status = spec.Status
	// HAProxyStatus describes the running HAProxy.
	HAProxyStatus = spec.HAProxyStatus
	// ServiceStatus is the state of one service.
	ServiceStatus = spec.ServiceStatus
	// EndpointStatus is the state of one endpoint.
	EndpointStatus = spec.EndpointStatus
	// State is where an endpoint is in its life.
	State = spec.State
	// HoldStatus is an operator's lasting word that endpoints stay out of rotation.
	HoldStatus = spec.HoldStatus
	// RouteStatus is a route that is in force.
	RouteStatus = spec.RouteStatus
	// RuleStatus is one rule of a [RouteStatus].
	RuleStatus = spec.RuleStatus
	// Recent is what requests have met in the last minute.
	Recent = spec.Recent
	// Role is the part that a database server plays in its replication.
	Role = spec.Role
	// Histogram counts durations.
	Histogram = spec.Histogram
	// ACMEStatus is how things stand with a host that is to have its certificate by ACME.
	ACMEStatus = spec.ACMEStatus
	// CertificateStatus describes a certificate that is in force.
	CertificateStatus = spec.CertificateStatus
	// SourceStatus is the state of one [Source].
	SourceStatus = spec.SourceStatus
	// Preview is what a change would do.
	Preview = spec.Preview
)

// The phases.
const (
	PhaseRunning  = spec.PhaseRunning
	PhaseUnready  = spec.PhaseUnready
	PhaseDraining = spec.PhaseDraining
	PhaseStopped  = spec.PhaseStopped
)

// Errors that callers can act on, with [errors.Is].
var (
	ErrInvalid     = spec.ErrInvalid
	ErrNotFound    = spec.ErrNotFound
	ErrAmbiguous   = spec.ErrAmbiguous
	ErrNotOwner    = spec.ErrNotOwner
	ErrReload      = spec.ErrReload
	ErrRejected    = spec.ErrRejected
	ErrStorage     = spec.ErrStorage
	ErrUnreachable = spec.ErrUnreachable
	ErrLocked      = spec.ErrLocked
	ErrClosed      = spec.ErrClosed
)

// The types of event.
const (
	Add            = spec.Add
	Start          = spec.Start
	Drain          = spec.Drain
	Stop           = spec.Stop
	Remove         = spec.Remove
	Hold           = spec.Hold
	Release        = spec.Release
	SetShift       = spec.SetShift
	SetMaintenance = spec.SetMaintenance
)

// The kinds of health check.
const (
	HealthTCP  = spec.HealthTCP
	HealthHTTP = spec.HealthHTTP
	HealthNone = spec.HealthNone

	HealthGRPC     = spec.HealthGRPC
	HealthPostgres = spec.HealthPostgres
	HealthMySQL    = spec.HealthMySQL
	HealthRedis    = spec.HealthRedis
)

// The roles of a database server.
const (
	Primary = spec.Primary
	Replica = spec.Replica
)

// The protocols.
const (
	HTTP  = spec.HTTP
	TCP   = spec.TCP
	HTTPS = spec.HTTPS
	TLS   = spec.TLS
	SNI   = spec.SNI
	HTTP2 = spec.HTTP2
	GRPC  = spec.GRPC
)

// The reasons.
const (
	ReasonInvalid         = spec.ReasonInvalid
	ReasonConflict        = spec.ReasonConflict
	ReasonNoListener      = spec.ReasonNoListener
	ReasonPortUnavailable = spec.ReasonPortUnavailable
	ReasonServiceNotFound = spec.ReasonServiceNotFound
	ReasonPortNotFound    = spec.ReasonPortNotFound
)

// The kinds of problem.
const (
	ProblemServiceUnserved    = spec.ProblemServiceUnserved
	ProblemNodeUnreachable    = spec.ProblemNodeUnreachable
	ProblemAddressConflict    = spec.ProblemAddressConflict
	ProblemOwnerConflict      = spec.ProblemOwnerConflict
	ProblemFlapping           = spec.ProblemFlapping
	ProblemSourceFailing      = spec.ProblemSourceFailing
	ProblemRejected           = spec.ProblemRejected
	ProblemCertificateInvalid = spec.ProblemCertificateInvalid
	ProblemACMEFailing        = spec.ProblemACMEFailing
	ProblemReloadFailed       = spec.ProblemReloadFailed
	ProblemConfigUnloadable   = spec.ProblemConfigUnloadable
	ProblemHAProxyOutdated    = spec.ProblemHAProxyOutdated
	ProblemHAProxyUnreachable = spec.ProblemHAProxyUnreachable
	ProblemConnectionsCut     = spec.ProblemConnectionsCut
	ProblemStorageFailing     = spec.ProblemStorageFailing
	ProblemWorkerFrozen       = spec.ProblemWorkerFrozen
	ProblemDescriptorsLow     = spec.ProblemDescriptorsLow
	ProblemLogFailing         = spec.ProblemLogFailing
	ProblemStalled            = spec.ProblemStalled
)

// The kinds of record.
const (
	KindAdded      = spec.KindAdded
	KindReadded    = spec.KindReadded
	KindChanged    = spec.KindChanged
	KindDraining   = spec.KindDraining
	KindDrained    = spec.KindDrained
	KindUnready    = spec.KindUnready
	KindReady      = spec.KindReady
	KindStopped    = spec.KindStopped
	KindRemoved    = spec.KindRemoved
	KindHeld       = spec.KindHeld
	KindReleased   = spec.KindReleased
	KindLate       = spec.KindLate
	KindUp         = spec.KindUp
	KindDown       = spec.KindDown
	KindDefined    = spec.KindDefined
	KindRejected   = spec.KindRejected
	KindConfigured = spec.KindConfigured
	KindStarted    = spec.KindStarted
	KindReloaded   = spec.KindReloaded
	KindRepaired   = spec.KindRepaired
	KindProblem    = spec.KindProblem
	KindCleared    = spec.KindCleared
	KindLost       = spec.KindLost
)

// The ways to compare a path.
const (
	Prefix = spec.Prefix
	Exact  = spec.Exact
	Regex  = spec.Regex
)

// The ways to pick an endpoint.
const (
	RoundRobin = spec.RoundRobin
	LeastConn  = spec.LeastConn
	HashSource = spec.HashSource
	HashURI    = spec.HashURI
	HashHeader = spec.HashHeader
)

// The choices of what to replay.
const (
	ReplayIdempotent = spec.ReplayIdempotent
	ReplayAll        = spec.ReplayAll
	ReplayNone       = spec.ReplayNone
)

// BackendExisting is a backend that the user has written.
const BackendExisting = spec.BackendExisting

// The forms of the access log.
const (
	LogText = spec.LogText
	LogJSON = spec.LogJSON
)

// The ways to confirm a re-add.
const (
	ReaddReload  = spec.ReaddReload
	ReaddRuntime = spec.ReaddRuntime
)

// The states.
const (
	Starting = spec.Starting
	Serving  = spec.Serving
	Down     = spec.Down
	Draining = spec.Draining
	Drained  = spec.Drained
	Stopped  = spec.Stopped
	Held     = spec.Held
	Standby  = spec.Standby
)

// The values of a cookie's attribute SameSite.
const (
	SameSiteStrict = spec.SameSiteStrict
	SameSiteLax    = spec.SameSiteLax
	SameSiteNone   = spec.SameSiteNone
)
