package validate

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// ACME checks the settings for ACME, and that some listener can answer its challenges.
func ACME(a spec.ACME, listeners []spec.Listener) error {
	var f fault.List
	if parsed, err := mail.ParseAddress(a.Email); a.Email != "" && (err != nil || parsed.Address != a.Email) {
		f.Add("email", fmt.Errorf("%.300q is not an e-mail address", a.Email))
	}
	if u, err := url.Parse(a.Directory); a.Directory != "" && (err != nil || u.Scheme != "https" || u.Host == "") {
		f.Add("directory", fmt.Errorf("%.300q is not a URL that begins with https://", a.Directory))
	}
	if a.EAB != (spec.ExternalAccount{}) {
		f.Add("eab", checkExternalAccount(a.EAB))
	}
	for i, server := range a.DNS.Resolvers {
		if _, err := address.Nameserver(server); err != nil {
			f.AddAt("dns.resolvers", i, err)
		}
	}
	if compile.UsesACME(listeners) && !compile.AnswersChallenges(listeners) && a.DNS.Provider == "" {
		f.Add("", errors.New("needs dns, or an http listener that port 80 leads to, for the authority's challenges"))
	}
	return f.Err()
}

func checkExternalAccount(e spec.ExternalAccount) error {
	var f fault.List
	if e.KeyID == "" {
		f.Add("key_id", valid.ErrRequired)
	}
	if key, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(e.HMACKey, "=")); err != nil || len(key) == 0 {
		f.Add("hmac_key", errors.New("is required, in URL-safe base64"))
	}
	return f.Err()
}
