package nginx

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

// A rewrite or a redirect that cannot be made refuses the Ingress, since the backend would get paths that it was never sent.

func (r *reader) readPaths() {
	r.readAliases()
	r.Rewrite = r.take("rewrite-target")
	r.Patterns = r.flag("use-regex", false) || r.Rewrite != ""
	if r.Rewrite != "" {
		plain := Group.ReplaceAllString(r.Rewrite, "")
		r.restrict("rewrite-target", lb.Rules{Rewrite: lb.Rewrite{Path: cmp.Or(plain, "no path")}})
		if strings.Contains(plain, "$") {
			r.say(finding.Refused, "rewrite-target", unknownVariable)
		}
		if prefix := r.take("x-forwarded-prefix"); strings.Contains(prefix, "$") {
			r.say(finding.Breaks, "x-forwarded-prefix", "it has a variable")
		} else if prefix != "" {
			r.setHeader("X-Forwarded-Prefix", prefix)
		}
	}
	rewrite := lb.Rewrite{Host: r.take("upstream-vhost")}
	if withPlaceholders(rewrite.Host) != "{host}" &&
		r.accepts("upstream-vhost", lb.Service{Rules: lb.Rules{Rewrite: rewrite}}, finding.Refused) {
		r.Rules.Rewrite = rewrite
	}
}

// Group matches a reference to one of a pattern's.
var Group = regexp.MustCompile(`\$[1-9]`)

// Aliases returns the other names that an Ingress gives its first host.
func Aliases(annotations map[string]string) []string {
	return slices.DeleteFunc(split(strings.ToLower(annotations[Prefix+"server-alias"])), isPattern)
}

func isPattern(alias string) bool {
	return alias[0] == '~' || alias[0] == '.' || strings.HasSuffix(alias, "*")
}

func (r *reader) readAliases() {
	const name = "server-alias"
	switch aliases := split(r.take(name)); {
	case slices.ContainsFunc(aliases, isPattern):
		r.say(finding.Breaks, name, "only a name, or a wildcard that begins with *, can be an alias")
	case strings.Contains(r.given[name], "*"):
		r.say(finding.Differs, name, "a * stands for just one label")
	}
}

func (r *reader) readRedirects() {
	r.Rules.RedirectHTTPS = r.flag("force-ssl-redirect", false)
	if r.given["ssl-redirect"] != "" {
		r.SSLRedirect = new(r.flag("ssl-redirect", true))
	}
	r.FromToWWW = r.flag("from-to-www-redirect", false)
	root := r.take("app-root")
	if root != "" && r.accepts("app-root", lb.Service{Rules: lb.Rules{Redirect: &lb.Redirect{Path: root}}}, finding.Breaks) {
		r.AppRoot = root
	}
	r.readRedirect("permanent-redirect", http.StatusMovedPermanently)
	r.readRedirect("temporal-redirect", http.StatusFound)
}

func (r *reader) readRedirect(name string, status int) {
	target := r.take(name)
	if target == "" {
		return
	}
	redirect, ok := redirectTo(target, r.number(name+"-code", status, finding.Ignored))
	if !ok {
		r.say(finding.Refused, name, "it must be a URL with no fragment, or a site and $request_uri")
		return
	}
	r.Rules.Redirect = redirect
	r.restrict(name, lb.Rules{Redirect: redirect})
}

func (r *reader) readCORS() {
	const name = "enable-cors"
	if !r.flag(name, false) {
		return
	}
	const headers = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"
	c := &lb.CORS{
		Origins:       split(cmp.Or(r.take("cors-allow-origin"), "*")),
		Methods:       split(cmp.Or(r.take("cors-allow-methods"), "GET,PUT,POST,DELETE,PATCH,OPTIONS")),
		Headers:       split(cmp.Or(r.take("cors-allow-headers"), headers)),
		ExposeHeaders: split(r.take("cors-expose-headers")),
		MaxAge:        time.Duration(r.number("cors-max-age", 1_728_000, finding.Ignored)) * time.Second,
	}
	// Browsers refuse credentials with a star, so ingress-nginx's default allows none.
	c.Credentials = r.flag("cors-allow-credentials", true) && !slices.Contains(c.Origins, "*")
	if r.accepts(name, lb.Service{Rules: lb.Rules{CORS: c}}, finding.Breaks) {
		r.Rules.CORS = c
	}
}
