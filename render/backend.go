package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
)

// Backend is a pool of servers.
type Backend struct {
	Name string
	// Pool holds the settings, which only a reload can change.
	Pool Pool
	// Servers can change at run time.
	Servers []Server
}

// Pool holds the settings of a backend. A tag has the config file's key, where that is not the field's name.
type Pool struct {
	Mode Mode `key:"protocol"`
	// Balance is "roundrobin", which is the default, "leastconn", or a
	// consistent hash of "source", "uri" or "header".
	Balance string
	// HashHeader is the header that "header" hashes.
	HashHeader string
	// Check is the health check. Nil turns checks off.
	Check *Check `key:"health"`
	// Cookie keeps each client on one server. Nil turns that off.
	Cookie *Cookie `key:"sticky"`

	// HTTP2 speaks HTTP/2 to the servers, and ServerTLS speaks TLS.
	HTTP2     bool       `key:"protocol"`
	ServerTLS *ServerTLS `key:"tls"`
	// SendProxy is the version of the PROXY protocol to send: 1, 2, or 0 for none.
	SendProxy int
	// MaxConn bounds each server's requests in flight, and SlowStart is the time for a new one to reach its weight.
	MaxConn   int `key:"maxconn"`
	SlowStart time.Duration
	Timeouts  Timeouts
	// Retries bounds the further tries of a failed request. Nil means 3.
	Retries *int
	// RetryOn lists the statuses that count as a failure too.
	RetryOn []int
	// RetryTimeouts counts a server's silence as one too.
	RetryTimeouts bool
	// Replay says which requests are tried again after a server may have acted
	// on them: "idempotent", which is the default, "all" or "none".
	Replay string

	// Compress gzips responses of text, for the clients that take that.
	Compress bool

	// Defaults names a section of the user's own config to inherit from, in place of ours.
	Defaults string

	// ErrorPages has any for every request first.
	ErrorPages []Pages `key:"error_pages"`
	Snippet    string
}

// Timeouts are a backend's limits on waiting. Zero values leave the defaults in force.
type Timeouts struct {
	Connect, Response, Queue, Tunnel time.Duration
}

// Validate reports why the settings cannot be rendered. Whether HAProxy
// accepts the snippet, only HAProxy can tell.
func (p Pool) Validate() error {
	errs := []error{
		checkMode(p.Mode),
		fault.In("balance", valid.OneOf(p.Balance, "roundrobin", "leastconn", "source", "uri", "header")),
		fault.In("replay", valid.OneOf(p.Replay, "idempotent", "all", "none")),
		fault.In("send_proxy", valid.Count(p.SendProxy, 2)),
		checkSnippet(p.Snippet),
		fault.In("defaults", checkWord("the name of a section", cmp.Or(p.Defaults, "-"), "-_.")),
		p.Check.validate(),
		p.ServerTLS.validate(),
		p.Cookie.validate(),
		fault.In("retry_on", p.checkRetryOn()),
	}
	if p.Mode == TCP && (p.Cookie != nil || p.HTTP2 || p.Balance == "uri" || p.Balance == "header") {
		errs = append(errs, errors.New("sticky cookies, HTTP/2, and hashing a URI or header need HTTP"))
	}
	if p.Mode == TCP && (p.Compress || len(p.ErrorPages) > 0) {
		errs = append(errs, errors.New("compression and error pages need HTTP"))
	}
	if p.Balance == "header" {
		errs = append(errs, fault.In("hash_header", checkWord("the header to hash", p.HashHeader, "-_.")))
	}
	for _, pages := range p.ErrorPages {
		errs = append(errs, pages.Validate())
	}
	return errors.Join(errs...)
}

func (p Pool) checkRetryOn() error {
	if (len(p.RetryOn) > 0 || p.RetryTimeouts) && (p.Mode == TCP || p.Replay == "none") {
		return errors.New("needs HTTP, and requests that may be replayed")
	}
	for _, status := range p.RetryOn {
		if !slices.Contains([]int{401, 403, 404, 408, 425, 500, 501, 502, 503, 504}, status) {
			return fmt.Errorf("%d is not one of 401, 403, 404, 408, 425, or 500 to 504", status)
		}
	}
	return nil
}

// validate expects the servers in order.
func (b Backend) validate() error {
	errs := []error{checkWord("backend name", b.Name, "-_."), b.Pool.Validate()}
	for i, s := range b.Servers {
		if err := cmp.Or(checkName("server name", s.Name), s.checkTarget()); err != nil {
			errs = append(errs, err)
		}
		if valid.Weight(s.Weight) != nil {
			errs = append(errs, fmt.Errorf("weight %d of server %.300q is not from 0 to 256", s.Weight, s.Name))
		}
		if s.MaxConn < 0 {
			errs = append(errs, fmt.Errorf("the limit of server %.300q is negative", s.Name))
		}
		if i > 0 && s.Name == b.Servers[i-1].Name {
			errs = append(errs, fmt.Errorf("two servers are named %.300q", s.Name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("backend %.300q: %w", b.Name, err)
	}
	return nil
}

func (p Pool) hashes() bool {
	return p.Balance == "source" || p.Balance == "uri" || p.Balance == "header"
}

// defaultsOf names the section that a backend takes its defaults from.
func defaultsOf(g Global, p Pool) string {
	if p.sharesHTTPLines(g) {
		return httpDefaults
	}
	return cmp.Or(p.Defaults, defaultsName)
}

// pool writes the settings of a backend.
func (s *section) pool(g Global, name string, p Pool) {
	if p.Defaults != "" {
		s.loadState(g)
		s.redispatch()
	}
	s.settings(g, name, p)
}

// settings writes the settings of a backend or, with no name, of a profile.
func (s *section) settings(g Global, name string, p Pool) {
	s.mode(p.Mode)
	algorithm := cmp.Or(p.Balance, "roundrobin")
	if algorithm == "header" {
		algorithm = "hdr(" + p.HashHeader + ")"
	}
	s.add(&parsers.Balance{}, types.Balance{Algorithm: algorithm})
	if p.hashes() {
		s.add(&parsers.HashType{}, types.HashType{Method: "consistent"})
	}
	s.timeoutIfSet("connect", p.Timeouts.Connect)
	s.timeoutIfSet("server", p.Timeouts.Response)
	s.timeoutIfSet("queue", p.Timeouts.Queue)
	s.timeoutIfSet("tunnel", p.Timeouts.Tunnel)
	s.check(g, name, p)
	s.cookie(p.Cookie)
	s.loadTLSFiles(g, p.ServerTLS)
	if g.base().HasStateFile {
		s.add(&parsers.LoadServerStateFromFile{}, types.LoadServerStateFromFile{Argument: "local"})
		s.set("server-state-file-name", quote(path.Join(g.Dir, g.stateFileOf(name, p))))
	}
	if p.Compress {
		s.compression()
	}
	s.retries(p)
	s.errorPages(p.ErrorPages)
}

func (s *section) retries(p Pool) {
	if p.Retries != nil {
		s.set("retries", strconv.Itoa(*p.Retries))
	}
	if p.Mode == TCP || p.Replay == "none" {
		return
	}
	failures := "conn-failure empty-response"
	if p.RetryTimeouts {
		failures += " response-timeout"
	}
	for _, status := range p.RetryOn {
		failures += " " + strconv.Itoa(status)
	}
	s.set("retry-on", failures)
}
