package lb

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// filePoll is how often certificate files are looked at. Events would miss the targets of certbot's symlinks.
	filePoll = time.Second
	// fileOwner keeps the files' rejections apart from those of the config's services.
	fileOwner = "certificate files"
)

// readCertificateFiles reads the listeners' certificates. Those under a path that cannot be read stay as they are.
func (v view) readCertificateFiles(listeners []Listener) (parsed []parsedCertificate, unread []rejection) {
	var list []Certificate
	for _, l := range listeners {
		first := true
		for _, path := range l.Certificates {
			files, err := certs.Read(path)
			for _, f := range files {
				list = append(list, Certificate{Name: f.Path, PEM: f.PEM, Listener: l.Name, Default: first})
				first = false
			}
			if err == nil {
				continue
			}
			unread = append(unread, rejection{"certificate " + path, err})
			for c := range certificates.All(v, primary, configOwner, l.Name) {
				if strings.HasPrefix(c.Name, path) && !slices.ContainsFunc(files, func(f certs.File) bool { return f.Path == c.Name }) {
					parsed = append(parsed, parsedCertificate{certificate: *c})
					first = false
				}
			}
		}
	}
	return append(parsed, v.parseCertificates(configOwner, list)...), unread
}

// followCertificateFiles loads certificates as their files change, until ctx ends.
func (c *Controller) followCertificateFiles(ctx context.Context) {
	for last := ""; wake.Pause(ctx, filePoll); {
		c.configuring.Lock()
		v := c.store.view()
		var version string
		for _, l := range v.settings().listeners() {
			for _, path := range l.Certificates {
				version += certs.Version(path)
			}
		}
		if version != last {
			last = version
			parsed, rejections := v.readCertificateFiles(v.settings().listeners())
			_, _ = c.store.update(origin{caller: configOwner, cause: "its file changed"}, func(tx *txn) error {
				rejections = append(rejections, tx.replaceCertificates(configOwner, parsed, false)...)
				return nil
			})
			_ = c.problems.reject(fileOwner, "", rejections)
		}
		c.configuring.Unlock()
	}
}
