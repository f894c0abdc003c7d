// Package certs reads and checks TLS certificates. Its errors never quote a key.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha1" //nolint:gosec // HAProxy identifies certificates by it
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/render"
)

// Bundle is a certificate that is fit to load.
type Bundle struct {
	// ID is the leaf's SHA-1 fingerprint, in upper case, as HAProxy shows it.
	ID string `json:"id"`
	// PEM is the leaf, the rest of the chain and the key, and nothing else.
	PEM string `json:"pem"`
	// Source is the Digest of the text that it was parsed from.
	Source  string   `json:"source"`
	Hosts   []string `json:"hosts"`
	KeyType string   `json:"key_type"`
	// Begins is zero in a row of the state file's format 1, until its owner gives the certificate again.
	Begins  time.Time `json:"begins,omitzero"`
	Expires time.Time `json:"expires"`
}

// ValidAt reports whether a time is within the leaf's dates.
func (b Bundle) ValidAt(t time.Time) bool { return !t.Before(b.Begins) && !t.After(b.Expires) }

// CheckDates reports why a time is not within the leaf's dates.
func (b Bundle) CheckDates(t time.Time) error {
	switch {
	case b.ValidAt(t):
		return nil
	case t.Before(b.Begins):
		return fmt.Errorf("is not valid until %s", prose.Time(b.Begins))
	default:
		return fmt.Errorf("expired at %s", prose.Time(b.Expires))
	}
}

// Covers reports whether the leaf is for a host, which is an IP address or a name in lower case.
func (b Bundle) Covers(host string) bool {
	if net.ParseIP(host) == nil {
		return slices.Contains(b.Hosts, host) || slices.Contains(b.Hosts, wildcard(host))
	}
	block, _ := pem.Decode([]byte(b.PEM))
	leaf, err := parseCertificate(block.Bytes)
	return err == nil && leaf.VerifyHostname(host) == nil
}

// Digest identifies a text.
func Digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// Parse checks a chain and its key, in any order and with any text between them.
func Parse(text string) (Bundle, error) {
	var chain [][]byte
	var key []byte
	data := []byte(strings.TrimPrefix(text, "\ufeff"))
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED"):
			return Bundle{}, errors.New("its key is encrypted: give it without a passphrase")
		case block.Type == "CERTIFICATE":
			chain = append(chain, block.Bytes)
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			key = pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})
		}
	}
	switch {
	case strings.Count(text, "-----BEGIN CERTIFICATE") != len(chain):
		return Bundle{}, errors.New("a certificate in it is cut short or damaged")
	case len(chain) == 0:
		return Bundle{}, errors.New("it has no PEM certificate")
	case key == nil:
		return Bundle{}, errors.New("it has no private key")
	}

	// The leaf is the one that fits the key, and must come first.
	leaf := slices.IndexFunc(chain, func(der []byte) bool { return checkKey(der, key) == nil })
	if leaf < 0 {
		return Bundle{}, checkKey(chain[0], key)
	}
	var ordered []byte
	for _, der := range slices.Concat(chain[leaf:leaf+1], chain[:leaf], chain[leaf+1:]) {
		if err := checkStrength(der); err != nil {
			return Bundle{}, err
		}
		ordered = append(ordered, encode(der)...)
	}
	b := describe(chain[leaf], string(ordered)+string(key))
	b.Source = Digest(text)
	return b, nil
}

// checkStrength refuses what OpenSSL would, at its usual security level.
func checkStrength(der []byte) error {
	c, err := parseCertificate(der)
	if err != nil {
		return err
	}
	if key, ok := c.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < 2048 {
		return fmt.Errorf("its RSA key has %d bits, and 2048 are needed", key.N.BitLen())
	}
	if key, ok := c.PublicKey.(*ecdsa.PublicKey); ok && key.Params().BitSize < 256 {
		return errors.New("its curve is too small")
	}
	weak := []x509.SignatureAlgorithm{x509.MD5WithRSA, x509.SHA1WithRSA, x509.ECDSAWithSHA1}
	if slices.Contains(weak, c.SignatureAlgorithm) && string(c.RawIssuer) != string(c.RawSubject) {
		return fmt.Errorf("it is signed with %s, which is too weak", c.SignatureAlgorithm)
	}
	return nil
}

// describe takes a leaf that is known to parse.
func describe(der []byte, text string) Bundle {
	leaf, _ := parseCertificate(der)
	b := Bundle{
		ID:      fmt.Sprintf("%X", sha1.Sum(der)), //nolint:gosec // see the import
		PEM:     text,
		KeyType: leaf.PublicKeyAlgorithm.String(),
		Begins:  leaf.NotBefore,
		Expires: leaf.NotAfter,
	}
	names := leaf.DNSNames
	if len(names) == 0 {
		names = []string{leaf.Subject.CommonName}
	}
	for _, name := range names {
		if name != "" && (render.Match{Host: name}).Validate() == nil {
			b.Hosts = append(b.Hosts, strings.ToLower(strings.TrimSuffix(name, ".")))
		}
	}
	return b
}

// Placeholder returns a certificate that no client will trust, since HAProxy
// cannot listen without one. It is the same for the same secret.
func Placeholder(secret []byte) Bundle {
	seed := sha256.Sum256(append([]byte("placeholder"), secret...))
	seed[0] = 1 // within the curve's order
	key, _ := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "lbctl has no certificate for this host"},
		NotBefore:    time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:     time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	// With no source of randomness the signature is deterministic. None of these calls can fail.
	der, _ := x509.CreateCertificate(nil, template, template, key.Public(), key)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	return describe(der, string(encode(der))+string(keyPEM))
}
