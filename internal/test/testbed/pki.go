package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Cert is a self-signed certificate.
type Cert struct {
	Chain, Key string
}

// NewCert returns one whose common name is label, so that a test can tell which was served.
func NewCert(t testing.TB, label string, hosts ...string) Cert {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: label},
		DNSNames:              hosts,
		IsCA:                  true,
		BasicConstraintsValid: true,
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
	}
	if len(hosts) == 1 && net.ParseIP(hosts[0]) != nil {
		template.DNSNames = nil
		template.IPAddresses = []net.IP{net.ParseIP(hosts[0])}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return Cert{
		Chain: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		Key:   string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
}

// PEM returns the chain and the key.
func (c Cert) PEM() string { return c.Chain + c.Key }

// Server returns a config that serves it.
func (c Cert) Server(t testing.TB) *tls.Config {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(c.Chain), []byte(c.Key))
	require.NoError(t, err)
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
}

// AnyCert returns a client config that asks for a host, and accepts whatever it gets.
func AnyCert(host string) *tls.Config {
	return &tls.Config{ServerName: host, InsecureSkipVerify: true} //nolint:gosec // tests look at the certificate themselves
}

// Discard is for servers whose handshakes are meant to fail.
var Discard = log.New(io.Discard, "", 0)
