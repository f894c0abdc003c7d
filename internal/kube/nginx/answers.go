package nginx

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

// A rewrite or a redirect that cannot be made refuses the Ingress, since the backend would get paths that it was never sent.

func (r *reader) readPaths() {
	r.Rewrite = r.take("rewrite-target")
	r.Patterns = r.flag("use-regex", false) || r.Rewrite != ""
	if r.Rewrite != "" {
		plain := Group.ReplaceAllString(r.Rewrite, "")
		r.restrict("rewrite-target", lb.Rules{Rewrite: lb.Rewrite{Path: cmp.Or(plain, "no path")}})
		if strings.Contains(plain, "$") {
			r.say(finding.Refused, "rewrite-target", "it has a variable that lbctl does not know")
		}
		if prefix := r.take("x-forwarded-prefix"); strings.Contains(prefix, "$") {
			r.say(finding.Ignored, "x-forwarded-prefix", "it has a variable")
		} else if prefix != "" {
			r.setHeader("X-Forwarded-Prefix", prefix)
		}
	}
	rewrite := lb.Rewrite{Host: r.take("upstream-vhost")}
	if r.accepts("upstream-vhost", lb.Service{Rules: lb.Rules{Rewrite: rewrite}}, finding.Refused) {
		r.Rules.Rewrite = rewrite
	}
}

// Group matches a reference to one of a pattern's.
var Group = regexp.MustCompile(`\$[1-9]`)

func (r *reader) readRedirects() {
	r.Rules.RedirectHTTPS = r.flag("force-ssl-redirect", false)
	if r.given["ssl-redirect"] != "" {
		r.SSLRedirect = new(r.flag("ssl-redirect", true))
	}
	r.FromToWWW = r.flag("from-to-www-redirect", false)
	root := r.take("app-root")
	if root != "" && r.accepts("app-root", lb.Service{Rules: lb.Rules{Redirect: &lb.Redirect{Path: root}}}, finding.Ignored) {
		r.AppRoot = root
	}
	r.readRedirect("permanent-redirect", http.StatusMovedPermanently)
	r.readRedirect("temporal-redirect", http.StatusFound)
}

func (r *reader) readRedirect(name string, status int) {
	target, keepsPath := strings.CutSuffix(r.take(name), "$request_uri")
	if target == "" {
		return
	}
	u, err := url.Parse(target)
	if err != nil || u.RawQuery+u.Fragment != "" || strings.Contains(target, "$") || keepsPath && u.Path != "" {
		r.say(finding.Refused, name, "it must be a URL with no query, or a site and $request_uri")
		return
	}
	redirect := &lb.Redirect{Scheme: u.Scheme, Host: u.Hostname(), Status: r.number(name+"-code", status, finding.Ignored)}
	redirect.Port, _ = strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	if !keepsPath {
		redirect.Path = cmp.Or(u.EscapedPath(), "/")
		r.say(finding.Differs, name, "the request's query is kept")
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
	if r.accepts(name, lb.Service{Rules: lb.Rules{CORS: c}}, finding.Ignored) {
		r.Rules.CORS = c
	}
}
