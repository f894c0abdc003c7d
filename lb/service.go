package lb

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/render"
)

// Service is a set of endpoints, the routes that lead to them, and how they
// are balanced. One with only a Name and Endpoints adds those endpoints to the
// service as another owner defines it.
type Service struct {
	// Name is also the name of HAProxy's backend: letters, digits and "-_.".
	Name   string  `json:"name"`
	Routes []Route `json:"routes,omitempty"`
	Rules

	// Protocol is what the endpoints speak: [HTTP], [HTTP2], [GRPC] or [TCP].
	// Default: TCP if the routes are on TCP listeners, and otherwise HTTP.
	Protocol Protocol `json:"protocol,omitempty"`
	// TLS, if set, is spoken to the endpoints.
	TLS *EndpointTLS `json:"tls,omitempty"`
	// SendProxy is the version of the PROXY protocol to send them, 1 or 2. Default: none.
	SendProxy int `json:"send_proxy,omitempty"`

	// Balance picks the endpoint. Default [RoundRobin].
	Balance Balance `json:"balance,omitempty"`
	// HashHeader is the header for [HashHeader].
	HashHeader string `json:"hash_header,omitempty"`
	Health     Health `json:"health,omitzero"`
	Sticky     Sticky `json:"sticky,omitzero"`
	// MaxConn bounds each endpoint's requests in flight; more wait in a queue. Default: no bound.
	MaxConn int `json:"maxconn,omitempty"`
	// SlowStart is the time over which an endpoint that comes in reaches its weight.
	SlowStart time.Duration `json:"slow_start,omitempty"`
	Timeouts  Timeouts      `json:"timeouts,omitzero"`
	// Retries bounds the further tries of a failed request, each on another endpoint. Default 3.
	Retries *int `json:"retries,omitempty"`
	// Replay says which requests are tried again though an endpoint may have acted on them. Default [ReplayIdempotent].
	Replay Replay `json:"replay,omitempty"`

	// DrainTimeout is how long a drain waits for work in flight. Sticky clients are moved after half of it. Default 30s.
	DrainTimeout time.Duration `json:"drain_timeout,omitempty"`
	// RejoinAfter is how long a drained endpoint stays out if nobody reports that
	// it stopped. This covers the restart that nobody reported. Default 60s.
	RejoinAfter time.Duration `json:"rejoin_after,omitempty"`
	// Snippet is HAProxy config for the backend, written as given.
	Snippet string `json:"snippet,omitempty"`

	Endpoints []Endpoint `json:"endpoints,omitempty"`
}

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
	CAFile string `json:"ca_file,omitempty"`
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
}

// Health is a service's health check. The zero value is a TCP check.
type Health struct {
	// Type defaults to [HealthHTTP] with any of Path, Method, Host, Status and Body, and otherwise to [HealthTCP].
	Type HealthType `json:"type,omitempty"`
	// Path is what an HTTP check asks for. Default "/".
	Path string `json:"path,omitempty"`
	// Method and Host are those of its request. Default: GET, and the service's name.
	Method string `json:"method,omitempty"`
	Host   string `json:"host,omitempty"`
	// Status lists the codes that pass, as in "200,300-399". Default "200-399".
	Status string `json:"status,omitempty"`
	// Body is text that the answer must contain.
	Body string `json:"body,omitempty"`
	// Port is one to check in place of the endpoint's own, without TLS or the PROXY protocol.
	Port int `json:"port,omitempty"`
	// Timeout bounds the wait for an answer. Default: Interval.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Interval is the time between checks. Default 2s.
	Interval time.Duration `json:"interval,omitempty"`
	// Rise is how many passes in a row bring an endpoint in. Default 1.
	Rise int `json:"rise,omitempty"`
	// Fall is how many failures in a row take it out. Default 2.
	Fall int `json:"fall,omitempty"`
}

// HealthType is a kind of health check.
type HealthType string

// The kinds of health check.
const (
	HealthTCP  HealthType = "tcp"  // passes if a connection opens
	HealthHTTP HealthType = "http" // passes on a status of 2xx or 3xx
	HealthNone HealthType = "none" // no check: an endpoint serves at once
)

// Sticky keeps each client on one endpoint.
type Sticky struct {
	// Cookie is the name of the cookie to set. Empty turns stickiness off.
	Cookie string `json:"cookie,omitempty"`
	// Secret keys the cookie's value. Balancers with the same one agree on where
	// a cookie leads. Default: a random one, kept in the state folder.
	Secret string `json:"secret,omitempty"`
}

// Endpoint is one instance of a service.
type Endpoint struct {
	// ID, with the service and the owner, is the endpoint's identity, and names
	// HAProxy's server: letters, digits and "-_.:".
	ID string `json:"id"`
	// Address is "host:port". The host is an IP address, or a name that has
	// one, which is looked up again every few seconds. IPv4 is preferred.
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

const (
	defaultWeight       = 100
	defaultDrainTimeout = 30 * time.Second
	defaultRejoinAfter  = 60 * time.Second
)

func (s *Service) rejoinAfter() time.Duration { return cmp.Or(s.RejoinAfter, defaultRejoinAfter) }

// mode returns the layer at which a service is balanced. Without a Protocol, that is its first listener's.
func (s Service) mode(listeners route.Listeners) render.Mode {
	if s.Protocol == TCP {
		return render.TCP
	}
	if s.Protocol == "" {
		for _, r := range s.Routes {
			if on := listeners.For(r.Listener); len(on) > 0 {
				return on[0].Mode()
			}
		}
	}
	return render.HTTP
}

func (s Service) routing(listeners route.Listeners) route.Service {
	return route.Service{Name: s.Name, Mode: s.mode(listeners), Rules: s.compile()}
}

func (s Service) pool(listeners route.Listeners, secret []byte) render.Pool {
	p := render.Pool{
		Mode:       s.mode(listeners),
		Balance:    string(cmp.Or(s.Balance, RoundRobin)),
		HashHeader: s.HashHeader,
		Check:      s.Health.check(),
		HTTP2:      s.Protocol == HTTP2 || s.Protocol == GRPC,
		SendProxy:  s.SendProxy,
		MaxConn:    s.MaxConn,
		SlowStart:  s.SlowStart,
		Timeouts:   render.Timeouts(s.Timeouts),
		Retries:    s.Retries,
		Replay:     string(cmp.Or(s.Replay, ReplayIdempotent)),
		Snippet:    s.Snippet,
	}
	if s.TLS != nil {
		p.ServerTLS = &render.ServerTLS{Name: s.TLS.ServerName, CAFile: s.TLS.CAFile, Insecure: s.TLS.Insecure}
	}
	if s.Sticky.Cookie != "" {
		if s.Sticky.Secret != "" {
			secret = []byte(s.Sticky.Secret)
		}
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(s.Name))
		p.Cookie = &render.Cookie{Name: s.Sticky.Cookie, Key: hex.EncodeToString(mac.Sum(nil)[:16])}
	}
	return p
}

func (h Health) check() *render.Check {
	if h.Type == HealthNone {
		return nil
	}
	if h.Type == HealthHTTP || h.asksHTTP() {
		h.Path = cmp.Or(h.Path, "/")
	}
	return &render.Check{
		Path:     h.Path,
		Method:   strings.ToUpper(h.Method),
		Host:     h.Host,
		Status:   strings.ReplaceAll(h.Status, " ", ""),
		Body:     h.Body,
		Port:     h.Port,
		Interval: cmp.Or(h.Interval, 2*time.Second),
		Timeout:  h.Timeout,
		Rise:     cmp.Or(h.Rise, 1),
		Fall:     cmp.Or(h.Fall, 2),
	}
}
