package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"
)

// Validate reports why the settings cannot be rendered. Whether HAProxy
// accepts the snippet, only HAProxy can tell.
func (p Pool) Validate() error {
	errs := []error{checkMode(p.Mode), checkSnippet(p.Snippet), p.Check.validate(), p.ServerTLS.validate()}
	fail := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	fail(!slices.Contains([]string{"", "roundrobin", "leastconn", "source", "uri", "header"}, p.Balance), "there is no balance %q", p.Balance)
	fail(!slices.Contains([]string{"", "idempotent", "all", "none"}, p.Replay), "there is no replay %q", p.Replay)
	fail(p.SendProxy < 0 || p.SendProxy > 2, "there is no version %d of the PROXY protocol", p.SendProxy)
	fail(p.Mode == TCP && (p.Cookie != nil || p.HTTP2 || p.Balance == "uri" || p.Balance == "header"), "sticky cookies, HTTP/2, and hashing a URI or header need HTTP")
	if p.Balance == "header" {
		errs = append(errs, checkWord("the header to hash", p.HashHeader, "-_."))
	}
	if p.Cookie != nil {
		errs = append(errs, checkWord("cookie name", p.Cookie.Name, "-_."), checkText("cookie key", p.Cookie.Key))
	}
	for _, r := range p.Rules {
		errs = append(errs, r.Validate(p.Mode))
	}
	return errors.Join(errs...)
}

var statusList = regexp.MustCompile(`^([1-5]\d\d(-[1-5]\d\d)?(,|$))*$`)

func (c *Check) validate() error {
	if c == nil || c.Path == "" {
		return nil
	}
	err := errors.Join(checkPath("health path", c.Path), checkWord("health method", cmp.Or(c.Method, "GET"), "-"),
		checkWord("health host", cmp.Or(c.Host, "-"), "-_.:[]"), checkText("health body", c.Body))
	if !statusList.MatchString(c.Status) || strings.HasSuffix(c.Status, ",") {
		return errors.Join(err, fmt.Errorf("health status %q is not a list of codes and ranges, such as 200,300-399", c.Status))
	}
	return err
}

// validate allows only what needs no quoting, since these words go both into the file and over the socket.
func (t *ServerTLS) validate() error {
	if t == nil {
		return nil
	}
	if t.Name == "" && !t.Insecure {
		return errors.New("TLS to the endpoints needs the server name to verify")
	}
	return errors.Join(checkWord("server name", cmp.Or(t.Name, "-"), "-_."), checkWord("CA file", cmp.Or(t.CAFile, "-"), "-_./+=@~"))
}

// validate expects the servers in order.
func (b Backend) validate() error {
	errs := []error{checkWord("backend name", b.Name, "-_."), b.Pool.Validate()}
	for i, s := range b.Servers {
		if err := cmp.Or(checkName("server name", s.Name), checkAddress(s.Address)); err != nil {
			errs = append(errs, err)
		}
		if s.Weight < 0 || s.Weight > 256 {
			errs = append(errs, fmt.Errorf("weight %d of server %q is not from 0 to 256", s.Weight, s.Name))
		}
		if s.MaxConn < 0 {
			errs = append(errs, fmt.Errorf("the limit of server %q is negative", s.Name))
		}
		if i > 0 && s.Name == b.Servers[i-1].Name {
			errs = append(errs, fmt.Errorf("two servers are named %q", s.Name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("backend %q: %w", b.Name, err)
	}
	return nil
}

func (p Pool) hashes() bool {
	return p.Balance == "source" || p.Balance == "uri" || p.Balance == "header"
}

// InSnippet reports whether the snippet defines a server, which is then the user's own.
func (p Pool) InSnippet(server string) bool {
	for words := range snippetLines(p.Snippet) {
		if len(words) > 1 && (words[0] == "server" && words[1] == server || words[0] == "server-template" && strings.HasPrefix(server, words[1])) {
			return true
		}
	}
	return false
}

// pool writes all of a backend but its servers.
func (s *section) pool(g Global, name string, p Pool) {
	s.open("backend", name)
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
	s.check(name, p)
	if p.Cookie != nil {
		// Dynamic, because HAProxy 2.6 refuses "cookie" on a server added at run time.
		s.add(&parsers.Cookie{}, types.Cookie{
			Name:     p.Cookie.Name,
			Type:     "insert",
			Dynamic:  true,
			Indirect: true,
			Nocache:  true,
			Httponly: true,
		})
		s.set("dynamic-cookie-key", quote(p.Cookie.Key))
	}
	if t := p.ServerTLS; t != nil && !t.Insecure { // "add server" can use only a file that is loaded already
		s.add(&parsers.DefaultServer{}, types.DefaultServer{Params: serverWords("ca-file " + t.caFile())})
	}
	if g.guest().HasStateFile {
		s.set("server-state-file-name", quote(path.Join(g.Dir, g.stateFileOf(name, p))))
	}
	s.retries(p)
	s.rules(g, p.Mode, p.Rules)
	s.snippet(p.Snippet)
}

func (s *section) retries(p Pool) {
	if p.Retries != nil {
		s.set("retries", strconv.Itoa(*p.Retries))
	}
	if p.Mode == TCP || p.Replay == "none" {
		return
	}
	s.set("retry-on", "conn-failure empty-response")
	if p.Replay != "all" {
		s.request(&httpactions.DisableL7Retry{Cond: "unless", CondTest: "{ method GET HEAD OPTIONS PUT DELETE TRACE }"})
	}
}

func (s *section) check(backend string, p Pool) {
	c := p.Check
	if c == nil {
		return
	}
	s.timeoutIfSet("check", c.Timeout)
	if c.Path == "" {
		return
	}
	s.add(&parsers.OptionHttpchk{}, types.OptionHttpchk{})
	if t := p.ServerTLS; t != nil && t.Name == "" { // or, from 3.3 on, HAProxy asks for the check's Host as the server name
		s.add(&http.Checks{}, types.Action(&actions.CheckConnect{Default: true}))
	}
	s.add(&http.Checks{}, types.Action(&httpactions.CheckSend{
		Method:  cmp.Or(c.Method, "GET"),
		URI:     quote(c.Path),
		Version: "HTTP/1.1",
		Header:  []httpactions.CheckSendHeader{{Name: "Host", Format: cmp.Or(c.Host, backend)}},
	}))
	if c.Status != "" || c.Body != "" {
		s.add(&http.Checks{}, types.Action(&actions.CheckExpect{Match: "status", Pattern: cmp.Or(c.Status, "200-399")}))
	}
	if c.Body != "" {
		s.add(&http.Checks{}, types.Action(&actions.CheckExpect{Match: "string", Pattern: quote(c.Body)}))
	}
}
