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
	replies, err := c.Exchange(ctx, Current, "show ssl crt-list "+escape.Socket(list), "show ssl cert "+escape.Socket(path.Join(path.Dir(list), "default.pem")))
	if err != nil {
		return nil, err
	}
	return parseCertificates(replies[0], replies[1])
}

func parseCertificates(list, details string) (*render.TLS, error) {
	_, fingerprint, _ := strings.Cut(details, "SHA1 FingerPrint: ") // there is none for a kind of key that HAProxy cannot describe
	if !strings.HasPrefix(list, "# ") {
		return nil, unexpected(list)
	}
	tls := &render.TLS{}
	tls.Default.ID, _, _ = strings.Cut(fingerprint, "\n")
	for line := range strings.Lines(list) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" && path.Base(words[0]) != "default.pem" {
			tls.Certificates = append(tls.Certificates, render.Certificate{ID: strings.TrimSuffix(path.Base(words[0]), ".pem")})
		}
	}
	return tls, nil
}
