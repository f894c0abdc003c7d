package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

const (
	// FilePoll is how often certificate files are looked at. Events would miss the targets of certbot's symlinks.
	FilePoll = time.Second
	// fileOwner keeps the files' rejections apart from those of the config's services.
	fileOwner = "certificate files"
)

// followCertificateFiles loads certificates as their files change, until ctx ends.
func (s *Store) followCertificateFiles(ctx context.Context) {
	var last string
	for wake.Pause(ctx, FilePoll) {
		// A change of config reads the files too, and may store them after we do, so we read them again after each.
		version := fmt.Sprint(s.configs.Load())
		v := s.View()
		for _, l := range v.Setup().asked().Listeners {
			for _, path := range l.Certificates {
				version += certs.Version(path)
			}
		}
		if version != last && s.loadCertificateFiles(v) {
			last = version
		}
	}
}

// loadCertificateFiles reads and stores the files of a view's listeners. It reports false if those have changed meanwhile.
func (s *Store) loadCertificateFiles(v View) bool {
	listeners := v.Setup().asked().Listeners
	parsed, rejections := v.readCertificateFiles(listeners)

	s.configuring.Lock()
	defer s.configuring.Unlock()
	if !sameJSON(listeners, s.View().Setup().asked().Listeners) {
		return false
	}
	_, _ = s.update(origin{caller: ConfigOwner, cause: "its file changed"}, func(tx *txn) error {
		rejections = append(rejections, tx.replaceCertificates(ConfigOwner, parsed, false)...)
		return nil
	})
	_ = s.problems.reject(fileOwner, rejections)
	return true
}

// readCertificateFiles reads the listeners' certificates. Those under a path that cannot be read stay as they are.
func (v View) readCertificateFiles(listeners []spec.Listener) (parsed []parsedCertificate, unread []rejection) {
	var list []spec.Certificate
	for _, l := range listeners {
		first := true
		for _, path := range l.Certificates {
			files, err := certs.Read(path)
			for _, f := range files {
				list = append(list, spec.Certificate{Name: f.Path, PEM: f.PEM, Listener: l.Name, Default: first})
				first = false
			}
			if err == nil {
				continue
			}
			unread = append(unread, rejection{"certificate " + path, err})
			for c := range certificates.All(v, primary, ConfigOwner, l.Name) {
				wasRead := slices.ContainsFunc(files, func(f certs.File) bool { return f.Path == c.Name })
				if strings.HasPrefix(c.Name, path) && !wasRead {
					parsed = append(parsed, parsedCertificate{certificate: *c})
					first = false
				}
			}
		}
	}
	return append(parsed, v.parseCertificates(ConfigOwner, list)...), unread
}

// followCertificateDates has the choice of certificates made anew as each expires or becomes valid, until ctx ends.
// It polls, since a timer would miss a step of the clock.
func (s *Store) followCertificateDates(ctx context.Context, last time.Time) {
	for wake.Pause(ctx, FilePoll) {
		now := time.Now()
		v := s.View()
		for cert := range certificates.All(v, primary) {
			if cause := v.dateNews(cert, last, now); cause != "" {
				s.note(cause, func(tx *txn) { tx.touchCertificate(spec.KindChanged, cert) })
			}
		}
		last = now
	}
}

// dateNews says what has become of a certificate between two times, or is empty.
func (v View) dateNews(cert *certificate, last, now time.Time) string {
	s := v.Setup()
	switch err := cert.CheckDates(now); {
	case cert.ValidAt(last) && err != nil:
		return "it " + err.Error()
	case !cert.ValidAt(last) && err == nil:
		return "it has become valid"
	case cert.Owner == acmeOwner || !compile.UsesACME(s.Listeners):
		return ""
	}
	if due := s.authority().TakeOver(cert.Bundle); last.Before(due) && !now.Before(due) {
		return "it is near its end, so ACME sees to its hosts"
	}
	return ""
}
