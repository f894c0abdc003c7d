package compile

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// RedirectPath returns a redirect's change to the path.
func RedirectPath(r *spec.Redirect) rules.NewPath {
	return rules.NewPath{Whole: route.Path(r.Path), Prefix: route.Path(r.Prefix)}
}

func redirect(r *spec.Redirect) *rules.Redirect {
	if r == nil {
		return nil
	}
	host := route.Host(r.Host)
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	status := cmp.Or(r.Status, http.StatusFound)
	return &rules.Redirect{Status: status, Scheme: r.Scheme, Host: host, Port: r.Port, Path: RedirectPath(r)}
}

// RewritePath returns a rewrite's change to the path.
func RewritePath(r spec.Rewrite) rules.NewPath {
	return rules.NewPath{Whole: route.Path(r.Path), Prefix: route.Path(r.Prefix)}
}

func answer(r *spec.Respond) *rules.Answer {
	if r == nil {
		return nil
	}
	a := &rules.Answer{Status: cmp.Or(r.Status, http.StatusOK), ContentType: r.ContentType, Body: r.Body}
	if r.Body != "" {
		a.ContentType = cmp.Or(r.ContentType, "text/plain; charset=utf-8")
	}
	return a
}
