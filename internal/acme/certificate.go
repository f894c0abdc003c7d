package acme

import (
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
)

// leaf returns nil if there is no certificate.
func (c Certificate) leaf() *x509.Certificate {
	block, _ := pem.Decode([]byte(c.PEM))
	if block == nil {
		return nil
	}
	leaf, _ := x509.ParseCertificate(block.Bytes)
	return leaf
}

// Expires returns the zero time if there is no certificate.
func (c Certificate) Expires() time.Time {
	if leaf := c.leaf(); leaf != nil {
		return leaf.NotAfter
	}
	return time.Time{}
}

var stagingWords = regexp.MustCompile(`(?i)staging|[-./]test(\d+\.|-api)`)

// IsStaging reports whether a directory is for trying things out, so that no client trusts its certificates.
// ACME has no way to ask. This goes by the names that Let's Encrypt, Google and Buypass give theirs.
func IsStaging(directory string) bool { return stagingWords.MatchString(directory) }

// from returns its certificate from a directory, which may be none.
func (h Host) from(directory string) Certificate {
	for _, c := range []Certificate{h.Certificate, h.Spare} {
		if c.Issuer == directory {
			return c
		}
	}
	return Certificate{}
}

// with returns the host with a certificate from the directory in use.
// That is served, unless it is a staging one, and a real one is still valid.
func (h Host) with(current Certificate, now time.Time) Host {
	others := slices.DeleteFunc([]Certificate{h.Certificate, h.Spare}, func(c Certificate) bool {
		return c.Issuer == current.Issuer || !c.Expires().After(now)
	})
	h.Certificate, h.Spare = current, Certificate{}
	trusted := slices.IndexFunc(others, func(c Certificate) bool { return !IsStaging(c.Issuer) })
	if len(others) > 0 {
		h.Spare = others[max(trusted, 0)]
	}
	if trusted >= 0 && (IsStaging(current.Issuer) || !current.Expires().After(now)) {
		h.Certificate, h.Spare = h.Spare, h.Certificate
	}
	return h
}

// TakeOver returns when ACME is to see to the hosts of someone's own certificate: in the last third of its life,
// or its last 30 days.
// A staging certificate is worse than any that is valid.
func (a Authority) TakeOver(own certs.Bundle) time.Time {
	if IsStaging(a.Directory) {
		return own.Expires
	}
	return own.Expires.Add(-min(own.Expires.Sub(own.Begins)/3, 30*24*time.Hour))
}
