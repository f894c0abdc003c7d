package render

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/haproxytech/client-native/v5/config-parser/params"
	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/tcp"
	tcptypes "github.com/haproxytech/client-native/v5/config-parser/parsers/tcp/types"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// Frontend accepts connections and routes them to backends.
type Frontend struct {
	Name string
	// Bind is the address to listen on.
	Bind netip.AddrPort
	Mode Mode `key:"protocol"`
	// SNI routes a TCP frontend by the name in the TLS handshake, which it passes through.
	SNI bool `key:"protocol"`
	// AcceptProxy requires the PROXY protocol of every client.
	AcceptProxy bool
	// Trusted lists the clients whose X-Forwarded headers are believed.
	Trusted []netip.Prefix `key:"trusted_proxies"`
	// StrictForwarding also replaces X-Real-IP, X-Forwarded-Host, X-Forwarded-Scheme and X-Scheme,
	// and deletes Forwarded, Proxy and the other headers that name a client.
	StrictForwarding bool
	// RedirectHTTPS answers plain HTTP with a 308, except for ACME's challenges.
	RedirectHTTPS bool
	// HSTS, if it is not zero, is the max-age of a Strict-Transport-Security header for responses that have none.
	HSTS time.Duration
	// ServerHeader, if set, is the value of a Server header for responses that have none.
	ServerHeader string
	// ClientCA, if set, is the PEM of the authorities from which every client of TLS must show a certificate.
	ClientCA string
	// ClientOptional only asks for that certificate.
	ClientOptional bool
	// ClientTimeout is how long a client may be silent. Zero means a minute.
	ClientTimeout time.Duration
	// ErrorPages has the HTML for the statuses that HAProxy itself answers with.
	ErrorPages map[int]string
	Snippet    string

	// Routes is the frontend's map, from [Match.Key] to the name of a backend. It can change at run time.
	Routes map[string]string
	// TLS, if set, ends TLS here. What is in it can change at run time.
	TLS *TLS `key:"protocol"`

	// Challenges has the frontend answer ACME's challenges, for lbctl's own loop.
	Challenges bool `key:"acme"`
}

// handingOff holds in an old worker. The variable is set before a final stop,
// when no newer worker will exist to hand anything to.
const handingOff = "{ stopping } !{ var(proc.lbctl_last) -m found }"

// Validate reports why the frontend cannot be rendered.
func (f Frontend) Validate(g Global) error {
	errs := []error{
		checkWord("frontend name", f.Name, "-_."), checkMode(f.Mode), checkAddress(f.Bind),
		checkPrefixes(f.Trusted), Pages{ByStatus: f.ErrorPages}.Validate(), checkSnippet(f.Snippet), f.TLS.validate(g),
		checkWord("the Server header", cmp.Or(f.ServerHeader, "-"), "-_./"),
	}
	if f.Mode == TCP && len(f.Trusted)+len(f.ErrorPages) > 0 {
		errs = append(errs, errors.New("trusted proxies and error pages need HTTP"))
	}
	if f.Mode == TCP && (f.StrictForwarding || f.RedirectHTTPS || f.HSTS != 0 || f.ServerHeader != "") {
		errs = append(errs, errors.New("strict forwarding, redirects, HSTS and a Server header need HTTP"))
	}
	if f.ClientCA != "" && f.TLS == nil {
		errs = append(errs, errors.New("certificates of clients need TLS"))
	}
	if f.SNI && (f.Mode != TCP || f.TLS != nil) {
		errs = append(errs, errors.New("only plain TCP can be passed through by its server name"))
	}
	for key, value := range f.Routes {
		if err := checkEntry(key, value); err != nil {
			errs = append(errs, err)
			break
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("frontend %.300q: %w", f.Name, err)
	}
	return nil
}

func checkMode(m Mode) error {
	if m != HTTP && m != TCP {
		return fmt.Errorf("mode %.300q is neither http nor tcp", m)
	}
	return nil
}

func checkAddress(a netip.AddrPort) error {
	if !a.IsValid() || a.Port() == 0 || a.Addr().Zone() != "" {
		return fmt.Errorf("%.300q is not an IP address and a port", a.String())
	}
	return nil
}

// frontend writes a frontend, and the backend through which it hands off.
//
// An old worker takes no commands, so it cannot learn of a drain, yet its
// keep-alive clients can still send it requests. It therefore never picks a
// server. It passes each request, untouched and unlogged, to the frontend's
// private socket, which after a reload belongs to the current worker.
func (s *section) frontend(g Global, f Frontend, l *layout) {
	name := rules.ListenerSection(f.Name)
	handoff := name + ":handoff"
	routing := f.routing(l)
	if f.Mode == HTTP {
		s.header("frontend " + name + " from " + httpFrontends)
	} else {
		s.open("frontend", name)
	}
	s.mode(f.Mode)
	socket := s.binds(g, f)
	s.timeoutIfSet("client", f.ClientTimeout)
	s.plainIPv4(f)
	s.spellClient(f)
	s.accessLog(g, f, l.hasSpares())
	if f.Mode == HTTP {
		s.beforeRouting(g, f, l)
	} else {
		s.awaitHandshake(f, routing.Waits)
	}
	s.lines(routing.FindRoute(afterWait(g, f))...)
	if f.Mode == HTTP && f.Snippet != "" { // the current worker has applied its rules already
		handed := &httpactions.Allow{Cond: "if", CondTest: "{ be_name " + handoff + " }"}
		s.add(&http.Responses{}, types.Action(handed))
		s.add(&http.AfterResponses{}, types.Action(handed))
	}

	s.comment("An old worker picks no server. It hands the request to the current one.")
	s.useBackend(handoff, "if "+handingOff+" || "+rules.HasWaited)
	s.snippet(f.Snippet)
	s.lines(routing.UseBackend()...)
	if f.Mode == HTTP {
		s.set("default_backend", noRouteBackend)
	}

	var tls string
	if f.TLS != nil { // so that rules there still see TLS, and the client's server name
		tls = "ssl verify none sni ssl_fc_sni no-ssl-reuse"
	}
	current := s.handoff(handoff, f.Mode, socket, tls)
	if f.Mode == HTTP && hasStandIns([]Frontend{f}, l.Shapes) && g.Defaults == "" { // the user's defaults may have no retries
		s.dropAbandoned(current)
	}
}

// handoff writes a backend that leads to a private socket of the current worker, and returns its server.
func (s *section) handoff(name string, mode Mode, socket, options string) types.Server {
	s.open("backend", name)
	s.mode(mode)
	if mode == HTTP {
		// A kept connection would stay with a worker that may be old by its next use.
		s.option("http-server-close")
		s.add(&parsers.HTTPReuse{}, types.HTTPReuse{ShareType: "never"})
		s.option("abortonclose") // for a client that has hung up while it waited
	}
	// The current worker enforces the service's own timeouts.
	s.timeout("server", "24d")
	s.timeout("tunnel", "24d")
	words := serverWords("send-proxy-v2 " + options)
	server := types.Server{Name: "current", Address: quote("unix@" + socket), Params: words}
	s.add(&parsers.Server{}, server)
	return server
}

// frontendDefaults writes the defaults of the HTTP frontends. Before 3.3 a frontend takes abortonclose only from
// there. Without it, HAProxy does not notice that the client of a request that waits has hung up.
func (s *section) frontendDefaults(g Global) {
	s.defaults(g, httpFrontends)
	s.option("abortonclose")
}

// routing returns what writes a frontend's lines for its routes.
func (f Frontend) routing(l *layout) rules.Frontend {
	r := rules.Frontend{
		Section:  l.ruleSection(f.Mode, l.Shapes[rules.ListenerSection(f.Name)], f.Snippet),
		Listener: f.Name,
		Spares:   l.hasSpares(),
		Waits:    worker.CanPark(f.Mode == TCP, f.Snippet),
	}
	r.Parks = r.Waits && l.Lua
	r.Last = r.Last && len(f.Trusted) == 0 // see afterWait
	switch {
	case f.Mode == HTTP:
		r.Name = "req.fhdr(host)"
	case f.SNI:
		r.Name = "req.ssl_sni"
	case f.TLS != nil:
		r.Name = "ssl_fc_sni"
	}
	return r
}

// awaitHandshake gives a TCP frontend's rules time: for a client's server name, or to wait for an endpoint.
func (s *section) awaitHandshake(f Frontend, waits bool) {
	switch {
	case f.SNI:
		s.add(&tcp.Requests{}, types.TCPType(&tcptypes.InspectDelay{Timeout: "5s"}))
		s.act(TCP, &actions.Reject{Cond: "unless", CondTest: "{ req.ssl_hello_type 1 }"})
	case waits:
		s.add(&tcp.Requests{}, types.TCPType(&tcptypes.InspectDelay{Timeout: "30s"}))
	}
}

// beforeRouting writes what an HTTP frontend does to every request. Conditions then see no header in which a client lies.
// A request that waits is handed off afterwards, and comes through these lines again, so they must do no harm a second time.
func (s *section) beforeRouting(g Global, f Frontend, l *layout) {
	s.option("http-no-delay") // or the kernel keeps each piece of a stream for 200 ms, in case more is coming
	s.nameService(l)
	s.errorPages([]Pages{{ByStatus: f.ErrorPages}})
	s.comment("An old worker leaves the request as it is.")
	s.request(&httpactions.Allow{Cond: "if", CondTest: handingOff})
	if f.Challenges {
		s.lines(f.routing(l).Challenges()...)
	}
	s.noteForLog(g)
	s.sources("lbctl_trusted", f.Trusted)
	s.requestID(g, f) // before the proxy's address gives way to its client's
	s.forwardedHeaders(f, l)
	if len(f.Trusted) > 0 {
		s.line("http-request set-var(" + protoVariable + ") req.hdr(x-forwarded-proto),lower")
	}
	if f.RedirectHTTPS {
		s.lines(f.routing(l).RedirectHTTPS()...)
	}
	if f.HSTS > 0 {
		s.defaultHeader("Strict-Transport-Security", fmt.Sprint("max-age=", int64(f.HSTS.Seconds())))
	}
	s.defaultHeader("Server", f.ServerHeader)
}

// afterWait returns the lines that end the rules of a request that has waited, and undo what must not be done to it twice.
// For the same reason a trusted proxy's address is added to X-Forwarded-For only here.
func afterWait(g Global, f Frontend) (lines []string) {
	hasWaited := " if " + rules.HasWaited
	if g.AccessLog != "" {
		lines = append(lines, f.Mode.keyword()+" set-log-level silent"+hasWaited)
	}
	if f.Mode == TCP {
		return lines
	}
	if g.RequestID != "" {
		lines = append(lines, "http-request unset-var(txn.lbctl_id)"+hasWaited)
	}
	if len(f.Trusted) == 0 {
		return append(lines, "http-request allow"+hasWaited)
	}
	return append(lines,
		"http-request set-src var(txn.lbctl_proxy)"+hasWaited+" || "+handingOff,
		"http-request allow"+hasWaited+" || "+handingOff,
		"http-request add-header X-Forwarded-For %[var(txn.lbctl_proxy)] if { var(txn.lbctl_proxy) -m found }",
	)
}

// defaultHeader gives a header to the responses that lack it, unless the value is empty.
func (s *section) defaultHeader(name, value string) {
	if value != "" {
		set := &httpactions.SetHeader{Name: name, Fmt: value, Cond: "unless", CondTest: "{ res.hdr(" + name + ") -m found }"}
		s.add(&http.AfterResponses{}, types.Action(set))
	}
}

// binds writes the public bind and the private one, and returns the private one's path as workers see it.
func (s *section) binds(g Global, f Frontend) (inside string) {
	var shared, public []string
	if f.TLS != nil {
		shared = append([]string{"ssl", "crt-list", quote(worker.CertificateList(g.Dir, f.Name))}, g.tlsOptions()...)
		if f.Mode == HTTP {
			public = []string{"alpn", g.protocols()}
		}
		if f.ClientCA != "" {
			public = append(public, "ca-file", quote(path.Join(g.Dir, f.clientCAFile())))
			public = append(public, f.verifyOptions()...)
		}
	}
	if f.AcceptProxy {
		public = append(public, "accept-proxy")
	}
	s.bind(f.Bind.String(), slices.Concat(public, shared)...)

	shared = append([]string{"accept-proxy"}, shared...)
	outside, inside := g.privatePaths(f.Bind.String())
	if plain := g.plainHandoffPath(f.Bind); g.Confinement != (worker.Confinement{}) && outside != plain {
		// This one is for the workers from before the confinement.
		s.bind(g.bindAddress(plain), slices.Concat([]string{"mode", "600"}, shared)...)
	}
	s.bind(g.bindAddress(outside), slices.Concat(g.privateOptions(), shared)...)
	return inside
}

func (s *section) bind(address string, words ...string) {
	var options []params.BindOption
	for _, word := range words {
		options = append(options, &params.BindOptionWord{Name: word})
	}
	s.add(&parsers.Bind{}, types.Bind{Path: address, Params: options})
}

// privateOptions returns a bind line's words for a socket that only the workers may use.
func (g Global) privateOptions() []string {
	switch user := g.confinement().User; {
	case user == "":
		return []string{"mode", "600"}
	case strings.Trim(user, "0123456789") == "":
		return []string{"mode", "600", "uid", user}
	default:
		return []string{"mode", "600", "user", quote(user)}
	}
}

func (f Frontend) verifyOptions() []string {
	if f.ClientOptional {
		return []string{"verify", "optional", "ca-ignore-err", "all", "crt-ignore-err", "all"}
	}
	return []string{"verify", "required"}
}
