package haproxy

import (
	"context"
	"crypto/sha1" //nolint:gosec // see leafFingerprint
	"encoding/pem"
	"fmt"
	"path"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/render"
)

// Certificates returns the IDs of the certificates in a crt-list. The default's is its SHA-1 fingerprint.
func (c Client) Certificates(ctx context.Context, list string) (*render.TLS, error) {
	defaultCert := path.Join(path.Dir(list), "default.pem")
	replies, err := c.Exchange(ctx, Current,
		"show ssl crt-list "+escape.Socket(list),
		"show ssl cert "+escape.Socket(defaultCert),
	)
	if err != nil {
		return nil, err
	}
	return parseCertificates(replies[0], replies[1])
}

// Replaced returns the certificates in a crt-list for which HAProxy shows another leaf.
func (c Client) Replaced(ctx context.Context, list string, certificates []render.Certificate) ([]render.Certificate, error) {
	if len(certificates) == 0 {
		return nil, nil
	}
	lines := make([]string, len(certificates))
	for i, cert := range certificates {
		lines[i] = "show ssl cert " + escape.Socket(path.Join(path.Dir(list), cert.ID+".pem"))
	}
	replies, err := c.Exchange(ctx, Current, lines...)
	if err != nil {
		return nil, err
	}
	var replaced []render.Certificate
	for i, cert := range certificates {
		if shown := parseFingerprint(replies[i]); shown != "" && shown != leafFingerprint(cert.PEM) {
			replaced = append(replaced, cert)
		}
	}
	return replaced, nil
}

// parseFingerprint reads "show ssl cert". There is none for a kind of key that HAProxy cannot describe.
func parseFingerprint(details string) string {
	_, rest, _ := strings.Cut(details, "SHA1 FingerPrint: ")
	fingerprint, _, _ := strings.Cut(rest, "\n")
	return fingerprint
}

func leafFingerprint(text string) string {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			return fmt.Sprintf("%X", sha1.Sum(block.Bytes)) //nolint:gosec // it is what HAProxy shows
		}
	}
	return ""
}

func parseCertificates(list, details string) (*render.TLS, error) {
	if !strings.HasPrefix(list, "# ") {
		return nil, unexpected(list)
	}
	tls := &render.TLS{}
	tls.Default.ID = parseFingerprint(details)

	for line := range strings.Lines(list) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		if file := path.Base(words[0]); file != "default.pem" {
			tls.Certificates = append(tls.Certificates, render.Certificate{ID: strings.TrimSuffix(file, ".pem")})
		}
	}
	return tls, nil
}
