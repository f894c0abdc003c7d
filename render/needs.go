package render

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

const (
	verifierName = "lbctl::verifiers"
	peersName    = "lbctl-rates"
)

// needs writes the sections that only some rules count on.
func (s *section) needs(l *layout) {
	s.userlists(l.Rules[rules.UserMap])
	if len(l.needs.Limits) > 0 {
		s.rateTables(l)
	}
	if l.needs.Verifier {
		s.verifiers(l)
	}
}

// userlists has the hashes that only the C library can check, which HAProxy asks only for a userlist.
func (s *section) userlists(entries map[string]string) {
	var opened string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		list, name, hash, ok := rules.CryptUser(key, entries[key])
		if !ok {
			continue
		}
		if list != opened {
			s.open("userlist", list)
			opened = list
		}
		s.line("user " + quote(name) + " password " + quote(hash))
	}
}

// rateTables writes a stick table for each period. An old worker passes its counts to the new one as to a peer.
func (s *section) rateTables(l *layout) {
	g := l.global
	s.open("peers", peersName)
	if outside, inside := g.privatePaths(peersName); outside == inside {
		s.bind(g.bindAddress(outside), g.privateOptions()...)
	} else { // a peer has one address, and a path would not lead to it from within the chroot
		s.bind("abns@lbctl-" + worker.Digest(g.Dir))
	}
	s.line(`server "$HAPROXY_LOCALPEER"`)

	samePeriod := func(a, b rules.LimitKind) bool { return a.Per == b.Per }
	for _, kind := range slices.CompactFunc(slices.Clone(l.needs.Limits), samePeriod) {
		s.open("backend", kind.Table())
		s.line(fmt.Sprintf("stick-table type binary len 20 size 100k expire %s store gpc0_rate(%s) peers %s",
			duration(2*kind.Per), duration(kind.Per), peersName))
	}
}

// verifiers writes the frontend through which our script asks whether a request may pass.
// The rules of a service that is asked do not apply, since they may be the very ones that ask.
func (s *section) verifiers(l *layout) {
	g := l.global
	if g.Base == nil && len(g.userSettings("httpclient.retries")) == 0 { // or a call that times out is made again
		s.open("global", "")
		s.lines(".if version_atleast(3.0)", "httpclient.retries 0", ".endif")
	}
	s.open("frontend", verifierName)
	s.mode(HTTP)
	outside, _ := g.privatePaths(verifierName)
	s.bind(g.bindAddress(outside), g.privateOptions()...)
	s.lines(".if feature(LUA)", rules.VerifierFilter, ".endif")
	s.line("http-request set-var(" + rules.VerifierVariable + ") bool(1)")
	s.setVar(HTTP, "lbctl_route", "req.fhdr("+rules.ServiceHeader+"),concat(/"+rules.Plain+")", "")
	s.line("http-request del-header " + rules.ServiceHeader)
	s.useBackend("%[var(txn.lbctl_route),field(1,/)"+l.toBackend()+"]", "")

	s.urlBackend("http", "")
	if l.needs.VerifierTLS {
		s.urlBackend("https", " ssl "+g.verifierTrust()+" sni req.fhdr(host),field(1,:) no-ssl-reuse")
	}
}

// verifierTrust follows what the user has set for HAProxy's HTTP client.
func (g Global) verifierTrust() string {
	last := func(keyword, otherwise string) string {
		values := append([]string{otherwise}, g.userSettings(keyword)...)
		return values[len(values)-1]
	}
	if last("httpclient.ssl.verify", "required") == "none" {
		return "verify none"
	}
	return "verify required ca-file " + quote(last("httpclient.ssl.ca-file", "@system-ca"))
}

// urlBackend writes the backend for the verifiers whose URLs have a scheme. It connects to the address that each call names.
func (s *section) urlBackend(scheme, serverOptions string) {
	s.open("backend", rules.URLBackend+scheme)
	s.mode(HTTP)
	s.set("retries", "0")
	s.timeout("connect", duration(rules.VerifierTimeout))
	s.timeout("server", duration(rules.VerifierTimeout))
	s.lines(
		"http-request set-dst req.fhdr("+rules.AddressHeader+"),field(1,-)",
		"http-request set-dst-port req.fhdr("+rules.AddressHeader+"),field(2,-)",
		"http-request del-header "+rules.AddressHeader,
		"server named 0.0.0.0:0"+serverOptions,
	)
}

// ruleNeeds returns none for a layout that is nil.
func (l *layout) ruleNeeds() rules.Needs {
	if l == nil {
		return rules.Needs{}
	}
	return l.needs
}
