package validate

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/htpasswd"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

const maxCopiedHeaders = 32

func checkBasicAuth(a *spec.BasicAuth) error {
	if a == nil {
		return nil
	}
	var f fault.List
	f.Add("realm", valid.Label(a.Realm))
	switch {
	case len(a.Users) > htpasswd.MaxUsers:
		return fmt.Errorf("%d users are past the limit of %d", len(a.Users), htpasswd.MaxUsers)
	case len(a.Users) == 0 && a.File == "":
		f.Add("", errors.New("needs users or a file"))
	}
	for i, line := range a.Users {
		_, err := htpasswd.Parse(line)
		f.AddAt("users", i, err)
	}
	return f.Err()
}

func checkForwardAuth(a *spec.ForwardAuth) error {
	if a == nil {
		return nil
	}
	var f fault.List
	switch {
	case (a.Service == "") == (a.URL == ""):
		f.Add("", errors.New("needs either a service or a url"))
	case a.URL != "" && a.Path != "":
		f.Add("path", errors.New("goes with service: put it in the url"))
	case a.URL != "":
		f.Add("url", checkLoginURL(a.URL))
	default:
		f.Add("service", valid.Name(a.Service))
		f.Add("path", checkTarget(cmp.Or(a.Path, "/")))
	}
	if a.SignIn != "" {
		f.Add("sign_in", cmp.Or(valid.Label(a.SignIn), checkLoginURL(signInSample.Replace(a.SignIn))))
	}
	if len(a.CopyHeaders) > maxCopiedHeaders {
		f.Add("copy_headers", fmt.Errorf("%d are past the limit of %d", len(a.CopyHeaders), maxCopiedHeaders))
	}
	for _, name := range a.CopyHeaders {
		f.Add("copy_headers", valid.Token(name))
		if slices.Contains([]string{"host", "content-length", "transfer-encoding", "connection"}, strings.ToLower(name)) {
			f.Add("copy_headers", fmt.Errorf("%s is part of the request itself, and cannot be copied", name))
		}
	}
	return f.Err()
}

var signInSample = strings.NewReplacer("{scheme}",
	"https", "{host}", "host", "{method}", "GET", "{uri}", "/", "{escaped_uri}", "%2F")

// checkLoginURL does not quote it, since it may have a secret.
func checkLoginURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(text, " #"):
		return errors.New("is not a URL that begins with http:// or https://")
	case u.User != nil:
		return errors.New("cannot have a name or password: the client's Authorization header is passed on")
	case len(text) > maxTarget:
		return fmt.Errorf("is longer than the limit of %d bytes", maxTarget)
	default:
		return nil
	}
}

func checkRateLimit(l *spec.RateLimit) error {
	if l == nil {
		return nil
	}
	const most = 1_000_000_000
	var f fault.List
	if l.Requests < 1 || l.Requests > most {
		f.Add("requests", fmt.Errorf("%d is not from 1 to %d", l.Requests, most))
	}
	if l.Per != 0 && (l.Per < time.Second || l.Per > 24*time.Hour) {
		f.Add("per", fmt.Errorf("%s is not from 1s to 24h", l.Per))
	}
	if l.Header != "" {
		f.Add("header", valid.Token(l.Header))
	}
	return f.Err()
}

// checkRanges is for a list that someone gives.
// It also refuses a range such as 10.0.0.0/0, which has every address and does not look it.
func checkRanges(list []string) error {
	prefixes, err := spec.ParseRanges(list)
	for _, p := range prefixes {
		if p.Bits() == 0 && p != p.Masked() {
			return fmt.Errorf("%s has every address: if that is meant, write %s", p, p.Masked())
		}
	}
	return err
}
