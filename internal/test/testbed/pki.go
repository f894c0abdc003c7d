package testbed

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Cert is a self-signed certificate.
type Cert struct {
	Chain, Key string
}

// CertSpec describes a certificate.
type CertSpec struct {
	// Label is its common name, so that a test can tell which was served.
	Label string
	Hosts []string
	// Begins and Ends are its dates, counted from now.
	Begins, Ends time.Duration
	// RSA gives it that kind of key, and not an ECDSA one.
	RSA bool
}

// NewCert returns an ECDSA one that is valid now.
func NewCert(t testing.TB, label string, hosts ...string) Cert {
	t.Helper()
	return CertSpec{Label: label, Hosts: hosts, Begins: -time.Hour, Ends: time.Hour}.Issue(t)
}

// rsaKey is shared, since it is slow to make.
var rsaKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

func (s CertSpec) key() (crypto.Signer, error) {
	if s.RSA {
		return rsaKey()
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// Issue makes the certificate.
func (s CertSpec) Issue(t testing.TB) Cert {
	t.Helper()
	key, err := s.key()
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: s.Label},
		DNSNames:              s.Hosts,
		IsCA:                  true,
		BasicConstraintsValid: true,
		NotBefore:             time.Now().Add(s.Begins),
		NotAfter:              time.Now().Add(s.Ends),
	}
	if len(s.Hosts) == 1 && net.ParseIP(s.Hosts[0]) != nil {
		template.DNSNames = nil
		template.IPAddresses = []net.IP{net.ParseIP(s.Hosts[0])}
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
