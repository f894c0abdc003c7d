package render

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"

	"github.com/lbctl/lbctl/internal/rules"
)

// mappedRange has the addresses of the IPv4 clients that have come through an IPv6 socket.
const mappedRange = "::ffff:0:0/96"

// plainIPv4 undoes the ::ffff: in front of those addresses.
func (s *section) plainIPv4(f Frontend) {
	if !f.AcceptProxy && f.Bind.Addr() != netip.IPv6Unspecified() {
		return
	}
	for _, end := range []string{"src", "dst"} {
		s.line(fmt.Sprintf("tcp-request session set-%s %[1]s,ipmask(32) if { %[1]s %[2]s }", end, mappedRange))
	}
}

// spellsClientOnce reports whether X-Forwarded-For and X-Real-IP both
// have the client's address, and that address is the same for all of a connection.
func (f Frontend) spellsClientOnce() bool {
	return f.StrictForwarding && len(f.Trusted) == 0 && f.Snippet == ""
}

// spellClient keeps that address as text, since spelling it costs more than the rest of a header.
func (s *section) spellClient(f Frontend) {
	if f.spellsClientOnce() {
		s.line("tcp-request session set-var-fmt(sess.lbctl_client) %[src]")
	}
}

// forwardedHeaders replaces what a client says of itself, unless it is a trusted proxy.
func (s *section) forwardedHeaders(f Frontend, l *layout) {
	scheme := "http"
	if f.TLS != nil {
		scheme = "https"
	}
	s.comment("A client cannot tell an app who it is, or how it came.")
	if len(f.Trusted) > 0 {
		s.setVar("lbctl_proxy", "src", "if lbctl_trusted")
		s.setVar("lbctl_host", "req.hdr(x-forwarded-host,-1)", "if lbctl_trusted")
		s.plainScheme()
		s.findClient(f.Trusted)
	}
	if f.StrictForwarding {
		s.deleteClaims(f)
	}
	port := s.clientPort(f, l.passingPorts())
	if len(f.Trusted) == 0 {
		s.ownHeaders(f, scheme, port)
		return
	}
	for _, header := range [][2]string{{"X-Forwarded-Proto", scheme}, {"X-Forwarded-Port", port}} {
		s.setHeader(header[0], header[1], "unless lbctl_trusted { req.hdr("+header[0]+") -m found }")
	}
	s.setHeader("X-Forwarded-For", "%[src]", "unless lbctl_trusted") // see afterWait
	s.becomeClient()
	if f.StrictForwarding {
		for _, header := range strictHeaders("%[src]", "%[req.hdr(x-forwarded-proto)]") {
			s.setHeader(header[0], header[1], "")
		}
		s.setHeader("X-Forwarded-Host", "%[req.fhdr(host)]", "unless { var(txn.lbctl_host) -m found }")
	}
}

// ownHeaders writes the headers of a frontend that believes no proxy.
func (s *section) ownHeaders(f Frontend, scheme, port string) {
	client := "%[src]"
	if f.spellsClientOnce() {
		client = "%[var(sess.lbctl_client)]"
	}
	headers := [][2]string{{"X-Forwarded-Proto", scheme}, {"X-Forwarded-Port", port}, {"X-Forwarded-For", client}}
	if !f.StrictForwarding {
		for _, header := range headers {
			s.setHeader(header[0], header[1], "")
		}
		return
	}
	headers = slices.Concat(headers, strictHeaders(client, scheme), [][2]string{{"X-Forwarded-Host", "%[req.fhdr(host)]"}})
	for _, header := range headers { // the client's own are gone, so there is none to look for
		s.request(&httpactions.AddHeader{Name: header[0], Fmt: header[1]})
	}
}

// setHeader takes a condition that starts with "if" or "unless", or none.
func (s *section) setHeader(name, format, condition string) {
	cond, test, _ := strings.Cut(condition, " ")
	s.request(&httpactions.SetHeader{Name: name, Fmt: format, Cond: cond, CondTest: test})
}

// plainScheme gives a proxy's word on the scheme the spelling that our rules and most apps know.
// Traefik says wss for a WebSocket.
func (s *section) plainScheme() {
	s.lines(
		"http-request set-header X-Forwarded-Proto https if lbctl_trusted { req.hdr(x-forwarded-proto) -i https wss }",
		"http-request set-header X-Forwarded-Proto http if lbctl_trusted { req.hdr(x-forwarded-proto) -i ws }",
	)
}

// maxHops is how many addresses of X-Forwarded-For are read. HAProxy has no loops, so each takes a line.
const maxHops = 8

// bareAddress takes the brackets, the port and the zone off an IPv6 address. HAProxy itself passes over an IPv4 one's port.
const bareAddress = `regsub("^[[]|[]%].*",,g)`

// forParameter leaves, of an element of Forwarded, the value of "for" without its quotes.
const forParameter = `regsub("^.*for=[^][:alnum:]_[]*",,i),regsub("[^][:alnum:]%.:[].*",)`

// findClient leaves in txn.lbctl_client the last address that a trusted proxy gives, and that is no trusted proxy's.
func (s *section) findClient(trusted []netip.Prefix) {
	// A range that has every address would pass over the client too, and leave what that wrote itself.
	hops := slices.DeleteFunc(slices.Clone(trusted), func(p netip.Prefix) bool { return p.Bits() == 0 })
	const isHop = "if lbctl_hop"
	take := func(expression, condition string) { s.setVar("lbctl_client", expression, condition) }
	hop := func(n int) string { return fmt.Sprintf("req.hdr(x-forwarded-for,-%d)", n) }

	// Each line overrules the one before it, if its header is there.
	take("req.hdr(forwarded,-1),"+forParameter+","+bareAddress, "if lbctl_trusted")
	take("req.hdr(x-real-ip,-1),"+bareAddress, "if lbctl_trusted")
	take(hop(1)+","+bareAddress, "if lbctl_trusted")
	if len(hops) == 0 {
		return
	}
	s.addresses("lbctl_hop", "var(txn.lbctl_client) -m ip", hops)
	for n := 2; n <= maxHops; n++ {
		take(hop(n)+","+bareAddress, isHop)
	}
	take("str(unknown)", isHop+" { "+hop(maxHops+1)+" -m found }")
}

// becomeClient has allow-lists, limits, hashing and logs go by the proxy's client.
// If that is no address, the second line does nothing.
func (s *section) becomeClient() {
	s.lines(
		"http-request set-src ipv4("+rules.UnknownClient+") if { var(txn.lbctl_client) -m found }",
		"http-request set-src var(txn.lbctl_client)",
		"http-request set-src src,ipmask(32) if { src "+mappedRange+" }",
	)
}

// deleteClaims deletes the headers in which a client can lie about itself.
func (s *section) deleteClaims(f Frontend) {
	line := "http-request del-header " + quote(rules.Claims) + " -m reg"
	if len(f.Trusted) == 0 {
		s.line(line)
		return
	}
	s.lines(line+" unless lbctl_trusted", "http-request del-header Proxy")
}

// strictHeaders returns the other headers in which apps look for the client's address and scheme, with their formats.
func strictHeaders(client, scheme string) [][2]string {
	return [][2]string{{"X-Real-IP", client}, {"X-Forwarded-Scheme", scheme}, {"X-Scheme", scheme}}
}

// clientPort returns a format for the port that the client used. That is
// the one in its Host, or else its scheme's, since ours may be behind a mapping.
// A PROXY header is believed, unless it names one of the ports on which we pass TLS through ourselves.
func (s *section) clientPort(f Frontend, passing string) string {
	if f.AcceptProxy && (f.TLS == nil || passing == "") {
		return "%[dst_port]"
	}
	takeFrom := func(host, test string) {
		hasPort := "{ " + host + ",field(2,:) -m found } { " + host + " -m reg " + quote(":[0-9]{1,5}$") + " }"
		s.setVar("lbctl_port", host+",field(-1,:)", test+" "+hasPort)
	}
	if len(f.Trusted) == 0 {
		takeFrom("req.fhdr(host)", "if")
	} else {
		s.setVar("lbctl_port", "str(80)", "if lbctl_trusted { req.hdr(x-forwarded-proto) -i http }")
		s.setVar("lbctl_port", "str(443)", "if lbctl_trusted { req.hdr(x-forwarded-proto) -i https }")
		takeFrom("req.fhdr(host)", "if !{ var(txn.lbctl_host) -m found }")
		takeFrom("var(txn.lbctl_host)", "if")
	}
	if f.AcceptProxy {
		s.setVar("lbctl_port", "dst_port", "unless { dst_port "+passing+" }")
	}
	if f.TLS != nil {
		return "%[var(txn.lbctl_port,443)]"
	}
	return "%[var(txn.lbctl_port,80)]"
}

// passingPorts lists the ports of the frontends that clients reach directly, and that pass TLS through.
func (l *layout) passingPorts() string {
	var ports []string
	for _, f := range l.frontends {
		if f.SNI && !f.AcceptProxy {
			ports = append(ports, fmt.Sprint(f.Bind.Port()))
		}
	}
	slices.Sort(ports)
	return strings.Join(ports, " ")
}
