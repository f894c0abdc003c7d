package stack

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/restrict"
)

// A router is one of Traefik's, or one of the ways to meet its rule.
type router struct {
	*draft
	name, protocol string
	// target names its service, and priority is as Traefik has it.
	target   string
	priority int
	// match is nil if its rule cannot be carried over.
	match match
	// rules has the labels for its middlewares, and settings those that only a whole service can have.
	rules, settings values
}

func (t *traefik) readRouter(d *draft, protocol, name string, options values) (routers []*router) {
	subject := "router " + name
	target, provider, _ := strings.Cut(strings.ToLower(options["service"]), "@")
	services := traefikLabels(d.service).groups(protocol + ".services.")
	if provider == "internal" {
		d.differs(subject, "it leads to Traefik itself, and is left out")
		return nil
	}
	if target == "" && len(services) == 1 {
		target = keysOf(services)[0]
	}
	matches, err := parseRule(options["rule"])
	switch {
	case options["rule"] == "":
		d.refuse(subject, "it has no rule, so Traefik's default one gives it a host: name that in lbctl.host")
		matches = []match{nil}
	case err != nil:
		d.refuse(subject, "its rule is left out: %v", err)
		matches = []match{nil}
	case services[target] == nil && (target != "" || len(services) > 1):
		d.refuse(subject,
			"it is left out, since it leads to no service of this container: put its route on the one that it is for")
		matches, target = []match{nil}, ""
	default:
		d.carried(subject)
	}

	for i, m := range matches {
		r := &router{draft: d, name: nameFor(name), protocol: protocol, target: target, match: m}
		r.rules, r.settings = values{}, values{}
		if i > 0 {
			r.name += "-" + strconv.Itoa(i+1)
		}
		if r.priority, _ = strconv.Atoi(options["priority"]); r.priority == 0 {
			r.priority = len(options["rule"])
		}
		t.readOptions(r, subject, options)
		routers = append(routers, r.withLongerPaths(subject)...)
	}
	return routers
}

func (t *traefik) readOptions(r *router, subject string, options values) {
	points := list(strings.ToLower(options["entrypoints"]))
	if len(points) == 0 {
		points = t.defaultPoints()
	}
	if len(points) > 0 && r.match != nil {
		r.match["listener"] = strings.Join(points, ",")
	} else if r.protocol == "tcp" {
		r.refuse(subject, "name its listener in lbctl.listener")
	}
	if hasTLS(options) && len(points) != 1 && r.protocol == "http" { // Traefik gives it no plain request
		r.rules["redirect_https"] = "true"
	}
	if allowed := r.match["allow"]; allowed != "" {
		r.rules["allow"] = allowed
		delete(r.match, "allow")
		r.differs(subject, "ClientIP becomes allow, so other clients get 403, and not another route")
	}

	if len(points) == 0 {
		points = keysOf(t.static.groups("entrypoints."))
	}
	var names []string
	for _, point := range append(points, "") { // the last is for the router's own options, if no entry point is known
		if set := cmp.Or(options["tls.options"], t.static["entrypoints."+point+".http.tls.options"]); set != "" {
			const reason = "its TLS options may ask for clients' certificates, which take a listener with client_ca_file"
			r.closeBy(r.rules, set, subject, reason)
		}
		names = append(names, list(t.static["entrypoints."+point+"."+r.protocol+".middlewares"])...)
	}
	t.applyMiddlewares(r, append(names, list(options["middlewares"])...), map[string]bool{})
}

func (r *router) restricts() bool {
	return slices.ContainsFunc(keysOf(r.rules), func(key string) bool {
		return slices.Contains(restrict.Keys, strings.Split(key, ".")[0])
	})
}

// withLongerPaths returns the router and, if it is restricted, one for the paths that go on within its prefix's last segment.
// Traefik's /admin takes /admin.php too, which must not fall to an open route.
func (r *router) withLongerPaths(subject string) []*router {
	prefix := r.match["path"]
	if prefix == "" || r.match["match"] != "" || strings.HasSuffix(prefix, "/") {
		return []*router{r}
	}
	if !r.restricts() {
		r.differs(subject, "%s takes %[1]s/x, and no longer %[1]sx", prefix)
		return []*router{r}
	}
	longer := *r
	longer.name += "-longer"
	longer.match, longer.rules = maps.Clone(r.match), maps.Clone(r.rules)
	longer.match["path"], longer.match["match"] = quotePath(prefix)+"[^/].*", "regex"
	delete(longer.rules, "strip_prefix")
	delete(longer.rules, "rewrite.prefix")
	return []*router{r, &longer}
}

var literal = regexp.MustCompile(variables.String() + `|.`)

// quotePath makes a path a pattern, but for its variables.
func quotePath(path string) string {
	return literal.ReplaceAllStringFunc(path, func(part string) string {
		if strings.HasPrefix(part, variable) {
			return part
		}
		return regexp.QuoteMeta(part)
	})
}

// closeOvertaking closes each route that would take requests which Traefik gives to a restricted router.
// Traefik goes by priority, and lbctl takes the most specific route.
func closeOvertaking(all []*router) {
	for _, guard := range slices.DeleteFunc(slices.Clone(all), func(r *router) bool { return !r.restricts() }) {
		for _, r := range all {
			if r.match == nil || maps.Equal(r.rules, guard.rules) || strings.HasPrefix(r.name, guard.name+"-longer") {
				continue
			}
			subject := "router " + r.name
			switch {
			case guard.match == nil && guard.draft == r.draft:
				r.closeBy(r.rules, guard.name, subject,
					"it may take the requests of "+guard.name+", which is restricted and left out")
			case guard.match != nil && guard.priority > r.priority && r.isWithin(guard):
				r.closeBy(r.rules, guard.name, subject,
					"it would win over "+guard.name+", which is restricted and has a higher priority")
			case guard.match != nil && r.inheritsFrom(guard):
				r.differs(subject,
					"it keeps the restrictions of %s, since only a longer path can open a part of a site", guard.name)
			}
		}
	}
}

// shares reports whether a list of its match and of another's have an item that fits. An empty list takes any.
func (r *router) shares(other *router, key string, fits func(ours, theirs string) bool) bool {
	return r.match[key] == "" || other.match[key] == "" || slices.ContainsFunc(list(r.match[key]), func(ours string) bool {
		return slices.ContainsFunc(list(other.match[key]), func(theirs string) bool { return fits(ours, theirs) })
	})
}

// meets reports whether it has a listener and a host that another takes too.
func (r *router) meets(other *router) bool {
	isUnder := func(host, wide string) bool {
		return host == wide || strings.HasPrefix(wide, "*") && strings.HasSuffix(host, strings.TrimLeft(wide, "*"))
	}
	return r.protocol == other.protocol && r.shares(other, "listener", strings.EqualFold) && r.shares(other, "host", isUnder)
}

// inheritsFrom reports whether it takes requests from another by a pattern or by conditions, or is that one's twin.
func (r *router) inheritsFrom(other *router) bool {
	path, wider := strings.TrimSuffix(r.match["path"], "/"), strings.TrimSuffix(other.match["path"], "/")
	overlaps := path == wider && r.match["match"] == other.match["match"] || r.match["match"] == "regex" && wider == ""
	return overlaps && r.meets(other) && r.match["host"] == other.match["host"]
}

// isWithin reports whether its route is more specific than another's, and shares requests with it.
func (r *router) isWithin(other *router) bool {
	if !r.meets(other) {
		return false
	}
	path, wider := r.match["path"], other.match["path"]
	if r.match["host"] != "" && (other.match["host"] == "" || !r.shares(other, "host", strings.EqualFold)) {
		return other.match["match"] == "regex" || strings.HasPrefix(path, wider) ||
			strings.HasPrefix(wider, path) // the host decides
	}
	if other.match["match"] == "regex" {
		return r.match["match"] == "exact"
	}
	return other.match["match"] == "" && len(path) > len(cmp.Or(wider, "/")) && strings.HasPrefix(path, wider)
}

// writeServices gives a container the labels for its routers, with a service of lbctl's for each of Traefik's.
func writeServices(d *draft, routers []*router) {
	byTarget := map[string][]*router{}
	for _, r := range routers {
		if r.match != nil {
			byTarget[r.protocol+"."+r.target] = append(byTarget[r.protocol+"."+r.target], r)
		}
	}
	for i, key := range keysOf(byTarget) {
		own := byTarget[key]
		prefix := ""
		if i > 0 {
			prefix = "services." + nameFor(d.name+"-"+cmp.Or(own[0].target, own[0].name)) + "."
		} else if !slices.ContainsFunc(own, func(r *router) bool { return r.match["host"] != "" }) {
			d.out["service"] = nameFor(d.name)
		}
		d.add(prefix, d.readService(own[0].protocol, own[0].target))
		for _, r := range own {
			d.add(prefix, r.settings)
			routePrefix := prefix
			if len(own) > 1 {
				routePrefix += "routes." + r.name + "."
			}
			if len(r.match) == 0 {
				r.match["path"] = "/"
			}
			d.add(routePrefix, r.match)
			d.add(routePrefix, r.rules)
		}
	}
}

// serviceKeys has lbctl's label for each option of a load balancer that means the same.
var serviceKeys = map[string]string{
	"server.port":           "port",
	"healthcheck.path":      "health.path",
	"healthcheck.hostname":  "health.host",
	"healthcheck.method":    "health.method",
	"healthcheck.port":      "health.port",
	"healthcheck.status":    "health.status",
	"healthcheck.interval":  "health.interval",
	"healthcheck.timeout":   "health.timeout",
	"sticky.cookie.name":    "sticky.cookie",
	"proxyprotocol.version": "send_proxy",
}

func (d *draft) readService(protocol, name string) values {
	out := values{}
	options := traefikLabels(d.service).groups(protocol + ".services.")[name]
	for _, key := range keysOf(options) {
		subject, value := "service "+name+", "+key, options[key]
		switch option := strings.TrimPrefix(key, "loadbalancer."); {
		case option == "healthcheck.interval" || option == "healthcheck.timeout":
			out[serviceKeys[option]] = withUnit(value)
		case serviceKeys[option] != "":
			out[serviceKeys[option]] = value
		case option == "sticky" || strings.HasPrefix(option, "sticky.cookie") && value != "false":
			out["sticky.cookie"] = cmp.Or(options["loadbalancer.sticky.cookie.name"], "lbctl")
		case option == "server.scheme" && value == "h2c":
			out["protocol"] = "http2"
		case option == "server.scheme" && value == "https":
			out["tls.insecure"] = "true"
			d.differs(subject,
				"its certificate is not verified: to do that, give lbctl.tls.server_name in place of lbctl.tls.insecure")
		case option == "server.scheme", option == "passhostheader" && value == "true":
		default:
			d.differs(subject, "it is left out")
		}
	}
	return out
}

// withUnit gives a duration the seconds that Traefik takes a bare number for.
func withUnit(duration string) string {
	if _, err := strconv.Atoi(duration); err == nil {
		return duration + "s"
	}
	return duration
}
