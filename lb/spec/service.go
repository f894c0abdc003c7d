package spec

import (
	"time"
)

// Every setting is also a label, unless its tag says label:"-". That is for lists of structs, and for
// what whoever labels a container must not choose, such as a local file, a secret or another service.

// Service is a set of endpoints, the routes that lead to them, and how they
// are balanced. One with only a Name and Endpoints adds those endpoints to the
// service as another owner defines it.
type Service struct {
	// Name is also the name of HAProxy's backend: letters, digits and "-_.".
	Name   string  `json:"name" label:"service"`
	Routes []Route `json:"routes,omitempty" label:"-"`
	Rules

	// Protocol is what the endpoints speak: [HTTP], [HTTP2], [GRPC] or [TCP].
	// Default: TCP if the routes are on TCP listeners, and otherwise HTTP.
	Protocol Protocol `json:"protocol,omitempty"`
	// TLS, if set, is spoken to the endpoints.
	TLS *EndpointTLS `json:"tls,omitempty"`
	// SendProxy is the version of the PROXY protocol to send them, 1 or 2. Default: none.
	SendProxy int `json:"send_proxy,omitempty"`

	// Compress gzips responses of text, such as HTML and JSON, for the clients that take that.
	Compress bool `json:"compress,omitempty"`

	// Balance picks the endpoint. Default [RoundRobin].
	Balance Balance `json:"balance,omitempty"`
	// HashHeader is the header for [HashHeader].
	HashHeader string `json:"hash_header,omitempty"`
	Health     Health `json:"health,omitzero"`
	Sticky     Sticky `json:"sticky,omitzero"`
	// Eject takes an endpoint out for a while if it fails requests that its peers serve, or is many times slower.
	// Default: true, unless Sticky, a hashing Balance, a Snippet or Defaults may tie clients to their endpoints.
	Eject *bool `json:"eject,omitempty"`
	// MaxConn bounds each endpoint's requests in flight; more wait in a queue. Default: no bound.
	MaxConn int `json:"maxconn,omitempty"`
	// SlowStart is the time over which an endpoint that comes in reaches its weight.
	SlowStart time.Duration `json:"slow_start,omitempty"`
	Timeouts  Timeouts      `json:"timeouts,omitzero"`
	// Retries bounds the further tries of a failed request, each on another endpoint. Default 3.
	Retries *int `json:"retries,omitempty"`
	// RetryOn lists the statuses that count as a failure too: 401, 403, 404, 408, 425, or 500 to 504.
	RetryOn []int `json:"retry_on,omitempty" label:"-"`
	// RetryTimeouts also counts an endpoint that is silent for Timeouts.Response as a failure.
	RetryTimeouts bool `json:"retry_timeouts,omitempty"`
	// Replay says which requests are tried again though an endpoint may have acted on them. Default [ReplayIdempotent].
	Replay Replay `json:"replay,omitempty"`

	// DrainTimeout is how long a drain waits for work in flight. Sticky clients are moved after half of it. Default 30s.
	DrainTimeout time.Duration `json:"drain_timeout,omitempty"`
	// RejoinAfter is how long a drained endpoint stays out if nobody reports that
	// it stopped. This covers the restart that nobody reported. Default 60s.
	RejoinAfter time.Duration `json:"rejoin_after,omitempty"`
	// Backend, if it is [BackendExisting], is the one of this name in the user's own config, whose servers
	// become endpoints. The service then has no routes, and no settings but DrainTimeout and RejoinAfter.
	Backend BackendMode `json:"backend,omitempty"`
	// Defaults names a defaults section of the user's own config, for the backend to inherit from.
	Defaults string `json:"defaults,omitempty"`
	// Snippet is HAProxy config for the backend, written as given.
	Snippet string `json:"snippet,omitempty"`

	Endpoints []Endpoint `json:"endpoints,omitempty" label:"-"`
}

// BackendMode says who writes a service's backend. Default: lbctl.
type BackendMode string

// BackendExisting is a backend that the user has written.
const BackendExisting BackendMode = "existing"

// Balance is a way to pick an endpoint.
type Balance string

// The ways to pick an endpoint.
const (
	RoundRobin Balance = "roundrobin"
	LeastConn  Balance = "leastconn"
	// These hash consistently: when an endpoint comes or goes, few clients move.
	HashSource Balance = "source"
	HashURI    Balance = "uri"
	HashHeader Balance = "header"
)

// Replay says which requests are sent again after an endpoint hung up without an answer.
type Replay string

// The choices of what to replay. A connection that could not be made is always tried again.
const (
	ReplayIdempotent Replay = "idempotent" // GET, HEAD, OPTIONS, PUT, DELETE and TRACE
	ReplayAll        Replay = "all"
	ReplayNone       Replay = "none"
)

// EndpointTLS is how to reach endpoints over TLS.
type EndpointTLS struct {
	// ServerName is asked for, and verified. It is required unless Insecure is set.
	ServerName string `json:"server_name,omitempty"`
	// CAFile is the path of the authorities to trust. Default: the system's.
	CAFile string `json:"ca_file,omitempty" label:"-"`
	// CA is their PEM, in place of a file.
	CA string `json:"ca,omitempty" label:"-"`
	// Certificate is the PEM of one to show the endpoints, with its key.
	Certificate string `json:"certificate,omitempty" label:"-"`
	// Insecure accepts any certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// Timeouts are a service's limits on waiting.
type Timeouts struct {
	// Connect bounds the opening of a connection to an endpoint. Default 5s.
	Connect time.Duration `json:"connect,omitempty"`
	// Response is how long an endpoint may be silent. Default 60s.
	Response time.Duration `json:"response,omitempty"`
	// Queue bounds the wait for an endpoint that is at MaxConn. Default: Connect.
	Queue time.Duration `json:"queue,omitempty"`
	// Tunnel is how long a WebSocket or TCP connection may be silent. Default 1h.
	Tunnel time.Duration `json:"tunnel,omitempty"`
	// Unserved is how long requests wait for another endpoint, from the moment when the last one stops
	// serving. At most 5m. Default: 15s for a service that Docker reports, and otherwise they do not wait.
	Unserved *time.Duration `json:"unserved,omitempty"`
}

// Sticky keeps each client on one endpoint. Its cookie is HttpOnly, and Secure if the client came by HTTPS.
type Sticky struct {
	// Cookie is the name of the cookie to set. Empty turns stickiness off.
	Cookie string `json:"cookie,omitempty"`
	// Path and Domain say which requests a browser sends it with. Default: all of its own host's.
	Path   string `json:"path,omitempty"`
	Domain string `json:"domain,omitempty"`
	// MaxAge is how long a browser keeps it. Default: until the browser closes.
	MaxAge time.Duration `json:"max_age,omitempty"`
	// SameSite is that attribute. Default: none is sent.
	SameSite SameSite `json:"same_site,omitempty"`
	// Secret keys the cookie's value. Balancers with the same one agree on where
	// a cookie leads. Default: a random one, kept in the state folder.
	Secret string `json:"secret,omitempty" label:"-"`
}

// SameSite says whether a browser sends a cookie with the requests that other sites cause.
type SameSite string

// The values of that attribute.
const (
	SameSiteStrict SameSite = "strict"
	SameSiteLax    SameSite = "lax"
	SameSiteNone   SameSite = "none"
)

// AllRules returns pointers to the service's own rules, and to those of each route.
func (s *Service) AllRules() []*Rules {
	all := []*Rules{&s.Rules}
	for i := range s.Routes {
		all = append(all, &s.Routes[i].Rules)
	}
	return all
}

// IsExisting reports whether the backend is one of the user's own config.
func (s *Service) IsExisting() bool { return s.Backend == BackendExisting }
