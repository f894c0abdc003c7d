package haproxy

import (
	"context"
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

func parseCertificates(list, details string) (*render.TLS, error) {
	if !strings.HasPrefix(list, "# ") {
		return nil, unexpected(list)
	}
	tls := &render.TLS{}
	// There is no fingerprint for a kind of key that HAProxy cannot describe.
	_, fingerprint, _ := strings.Cut(details, "SHA1 FingerPrint: ")
	tls.Default.ID, _, _ = strings.Cut(fingerprint, "\n")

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
