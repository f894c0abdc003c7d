package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb/spec"
)

// Check is a health check. Zero values leave HAProxy's defaults in force.
type Check struct {
	// Path makes it an HTTP check. Without one, it only opens a connection.
	Path string
	// Method defaults to GET, and Host to the backend's name.
	Method, Host string
	// Status lists the codes that pass, as in "200,300-399". Body is text that the answer must have.
	Status, Body string
	// Type, in place of Path, makes it a check in "grpc", "postgres", "mysql" or "redis".
	Type string
	// Service is the one that a gRPC check asks about.
	Service string
	// Role, if set, is the one that a database server must have.
	Role spec.Role
	// User, Password and Database are for logging in to one.
	User, Password, Database string
	// Port is the one to check, if it is not the server's.
	Port              int
	Interval, Timeout time.Duration
	// DownInterval, if set, takes the place of Interval while a server is down.
	DownInterval time.Duration
	Rise, Fall   int
}

var statusList = regexp.MustCompile(`^([1-5]\d\d(-[1-5]\d\d)?(,|$))*$`)

func (c *Check) validate() error {
	if c == nil {
		return nil
	}
	if c.Path == "" {
		return c.validateDialogue()
	}
	err := errors.Join(checkPath("health path", c.Path), checkWord("health method", cmp.Or(c.Method, "GET"), "-"),
		checkWord("health host", cmp.Or(c.Host, "-"), "-_.:[]"), checkText("health body", c.Body))
	if !statusList.MatchString(c.Status) || strings.HasSuffix(c.Status, ",") {
		const format = "health status %.300q is not a list of codes and ranges, such as 200,300-399"
		return errors.Join(err, fmt.Errorf(format, c.Status))
	}
	return err
}

// check writes the health check of a backend or, with no name, of a profile, which looks up what to ask for.
func (s *section) check(g Global, backend string, p Pool) {
	c := p.Check
	if c == nil {
		return
	}
	s.timeoutIfSet("check", c.Timeout)
	if c.Path == "" {
		s.dialogue(p)
		return
	}
	s.add(&parsers.OptionHttpchk{}, types.OptionHttpchk{})
	switch t := p.ServerTLS; {
	case t != nil && p.HTTP2 && c.Port == 0: // up to 3.0, a check that takes "proto h2" from its server never passes over TLS
		s.add(&http.Checks{}, types.Action(&actions.CheckConnect{SSL: true, ALPN: "h2", SNI: t.Name, SendProxy: p.SendProxy > 0}))
	case t != nil && t.Name == "": // or, from 3.3 on, HAProxy asks for the check's Host as the server name
		s.add(&http.Checks{}, types.Action(&actions.CheckConnect{Default: true}))
	}
	method := cmp.Or(c.Method, "GET")
	if backend == "" {
		lookup := "'%[be_name,map(" + path.Join(g.Dir, worker.CheckMap) + "),"
		host, uri := lookup+"field(1,#)]'", lookup+"field(2,#)]'"
		s.line("http-check send meth " + method + " uri-lf " + uri + " ver HTTP/1.1 hdr Host " + host)
	} else {
		s.add(&http.Checks{}, types.Action(&httpactions.CheckSend{
			Method:  method,
			URI:     quote(c.Path),
			Version: "HTTP/1.1",
			Header:  []httpactions.CheckSendHeader{{Name: "Host", Format: cmp.Or(c.Host, backend)}},
		}))
	}
	if c.Status != "" || c.Body != "" {
		s.add(&http.Checks{}, types.Action(&actions.CheckExpect{Match: "status", Pattern: cmp.Or(c.Status, "200-399")}))
	}
	if c.Body != "" {
		s.add(&http.Checks{}, types.Action(&actions.CheckExpect{Match: "string", Pattern: quote(c.Body)}))
	}
}
