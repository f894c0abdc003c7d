package render

import (
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

const (
	verifierName = "lbctl::verifiers"
	peersName    = "lbctl-rates"
)

// requirements writes the sections that only some rules count on.
func (s *section) requirements(l *layout) {
	s.userlists(l.Rules[rules.UserMap])
	if len(l.required.Tables) > 0 {
		s.stickTables(l)
	}
	if l.required.Verifier {
		s.verifiers(l)
	}
	if hasStandIns(l.frontends, l.Shapes) {
		s.waiting(l)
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

// stickTables writes the tables in which limits count. An old worker passes its counts to the new one as to a peer.
func (s *section) stickTables(l *layout) {
	g := l.global
	s.open("peers", peersName)
	if outside, inside := g.privatePaths(peersName); outside == inside {
		s.bind(g.bindAddress(outside), g.privateOptions()...)
	} else { // a peer has one address, and a path would not lead to it from within the chroot
		s.bind("abns@lbctl-" + worker.Digest(g.Dir))
	}
	s.line(`server "$HAPROXY_LOCALPEER"`)

	for _, name := range slices.Sorted(maps.Keys(l.required.Tables)) {
		s.open("backend", name)
		s.line("stick-table " + l.required.Tables[name] + " peers " + peersName)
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
	s.nameService(l)
	s.lines(rules.Frontend{Section: l.ruleSection(HTTP, nil, ""), Spares: l.hasSpares(), Parks: l.Lua}.AskVerifier()...)

	s.urlBackend("http", "")
	if l.required.VerifierTLS {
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
