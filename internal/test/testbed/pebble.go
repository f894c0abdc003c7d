package testbed

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Pebble is Let's Encrypt's test authority. It rejects some nonces, as a real one may.
type Pebble struct {
	*Process
	Directory, CAFile string
	// Management is the URL of its own API, which Client trusts.
	Management string
	Client     *http.Client
}

// PebbleOptions say how it behaves.
type PebbleOptions struct {
	// Hosts has the address, with one port for all, at which it checks each name. Any other name does not resolve.
	Hosts map[string]string
	// DNS, if set, is the server at which it looks names up instead. The port of Hosts still counts.
	DNS string
	// Seconds is how long its certificates last.
	Seconds int
	// Keys, if set, has the HMAC key of each external account, and it requires one.
	Keys map[string]string
}

// StartPebble runs Pebble with an /etc/hosts of its own.
func StartPebble(t testing.TB, o PebbleOptions) *Pebble {
	t.Helper()
	NeedIsolated(t, "pebble")
	dir, listen, management := Dir(t), Address(), Address()
	hosts, port := "", "80"
	for name, address := range o.Hosts {
		var ip string
		ip, port, _ = net.SplitHostPort(address)
		hosts += ip + " " + name + "\n"
	}
	var keys []string
	for id, key := range o.Keys {
		keys = append(keys, fmt.Sprintf("%q: %q", id, key))
	}
	ip, _, _ := net.SplitHostPort(listen)
	cert := NewCert(t, "pebble", ip)
	Write(t, filepath.Join(dir, "hosts"), hosts)
	Write(t, filepath.Join(dir, "ca.pem"), cert.Chain)
	Write(t, filepath.Join(dir, "key.pem"), cert.Key)
	Write(t, filepath.Join(dir, "pebble.json"), fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q,
		"certificate": "ca.pem", "privateKey": "key.pem", "httpPort": %s, "profiles": {"default": {"validityPeriod": %d}},
		"externalAccountBindingRequired": %t, "externalAccountMACKeys": {%s}}}`,
		listen, management, port, o.Seconds, len(keys) > 0, strings.Join(keys, ",")))

	const script = `mount --bind hosts /etc/hosts && ` +
		`PEBBLE_VA_NOSLEEP=1 PEBBLE_AUTHZREUSE=0 exec pebble -config pebble.json -dnsserver "$0"`
	cmd := exec.Command("unshare", "--mount", "sh", "-c", script, o.DNS) //nolint:noctx // Launch ends it
	cmd.Dir = dir
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cert.Chain))
	config := &tls.Config{RootCAs: roots, ServerName: ip, MinVersion: tls.VersionTLS12}
	p := &Pebble{
		Process:    Launch(t, cmd),
		Directory:  "https://" + listen + "/dir",
		CAFile:     filepath.Join(dir, "ca.pem"),
		Management: "https://" + management,
		Client:     &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}},
	}
	Eventually(t, "pebble answers", func() bool {
		status, _ := Fetch(t, p.Client, http.MethodGet, p.Directory, "")
		return status == http.StatusOK
	})
	return p
}

// Roots returns the authority behind the certificates that it issues.
func (p *Pebble) Roots(t testing.TB) *x509.CertPool {
	t.Helper()
	roots := x509.NewCertPool()
	Eventually(t, "pebble gives its root", func() bool {
		_, root := Fetch(t, p.Client, http.MethodGet, p.Management+"/roots/0", "")
		return roots.AppendCertsFromPEM([]byte(root))
	})
	return roots
}

// Orders counts the orders that it has taken.
func (p *Pebble) Orders() int { return strings.Count(p.Output(), "Added order ") }

// Accounts counts the accounts that it has made.
func (p *Pebble) Accounts() int { return strings.Count(p.Output(), "accounts in memory") }
