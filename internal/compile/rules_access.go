package compile

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

func logins(a *spec.BasicAuth) []rules.Login {
	if a == nil {
		return nil
	}
	return []rules.Login{rules.NewLogin(cmp.Or(a.Realm, "Restricted"), a.Users)}
}

func verifiers(a *spec.ForwardAuth) []rules.Verifier {
	if a == nil {
		return nil
	}
	v := rules.Verifier{Service: a.Service, URL: cmp.Or(a.Path, "/"), Copy: lowerCase(a.CopyHeaders), SignIn: a.SignIn}
	if u, err := url.Parse(a.URL); err == nil && a.URL != "" {
		u.Path = cmp.Or(u.Path, "/")
		v.URL = u.String()
	}
	return []rules.Verifier{v}
}

func lowerCase(words []string) []string {
	return strings.Fields(strings.ToLower(strings.Join(words, " ")))
}

// limits takes the name of the service or route whose requests are counted together.
func limits(l *spec.RateLimit, scope string) []rules.Limit {
	if l == nil {
		return nil
	}
	kind := rules.LimitKind{Per: cmp.Or(l.Per, time.Second).Truncate(time.Millisecond), Header: strings.ToLower(l.Header)}
	return []rules.Limit{{LimitKind: kind, Requests: l.Requests, Scope: scope}}
}
