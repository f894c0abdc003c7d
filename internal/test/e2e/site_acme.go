package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"testing"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

// Quarter is the life of a certificate from Let's Encrypt, in seconds.
const Quarter = 90 * 24 * 3600

// SHAUser is a line of an htpasswd file, with the password "secret".
const SHAUser = "sha:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="

// An ACMESite has a listener that redirects everything to another, which has ACME on.
type ACMESite struct {
	*Site
	secure string
}

// NewACMESite returns a site that has not been started.
func NewACMESite(t *testing.T) ACMESite {
	site := &Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
	return ACMESite{Site: site, secure: testbed.Address()}
}

// Use writes its config, in which every host asks for a password.
func (s ACMESite) Use(p *testbed.Pebble, acme, more string, hosts ...string) {
	var routes string
	for _, host := range hosts {
		routes += fmt.Sprintf("{host: %q}, ", host)
	}
	testbed.Write(s.T, s.Path("own.pem"), testbed.NewCert(s.T, "own", "*.own.test").PEM())
	testbed.Write(s.T, s.Path("lbctl.yaml"), fmt.Sprintf(`
reload_interval: 20ms
haproxy: {binary: %q, keep_running: true}
acme: {email: ops@example.com, directory: %q, ca_file: %q, %s}
listeners:
  - {name: web, bind: %q, redirect_https: true}
  - {name: secure, bind: %q, protocol: https, acme: true, certificates: [own.pem]}
services:
  - {name: shop, routes: [%s], basic_auth: {users: [%q]}, respond: {body: shop}}
%s`, testbed.HAProxy(s.T), p.Directory, p.CAFile, acme, s.Address, s.secure, routes, SHAUser, more))
}

// AwaitTrusted waits until a client that trusts just some roots accepts a certificate for a host, other than one that it had.
func (s ACMESite) AwaitTrusted(roots *x509.CertPool, host string, had *x509.Certificate) (leaf *x509.Certificate) {
	s.T.Helper()
	dialer := tls.Dialer{Config: &tls.Config{ServerName: host, RootCAs: roots, MinVersion: tls.VersionTLS12}}
	testbed.Eventually(s.T, host+" has a new certificate", func() bool {
		conn, err := dialer.DialContext(s.T.Context(), "tcp", s.secure)
		if err != nil {
			return false
		}
		defer func() { _ = conn.Close() }()
		leaf = conn.(*tls.Conn).ConnectionState().PeerCertificates[0] //nolint:forcetypeassert // the dialer returns one
		return !leaf.Equal(had)
	})
	return leaf
}
