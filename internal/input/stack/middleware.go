package stack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/input/finding"
)

// A middleware is one of Traefik's, as one router uses it.
type middleware struct {
	*router
	subject string
	options values
	// out has the labels that it comes to.
	out values
}

// A middlewareKind says how to carry one over. One that is not listed may be a restriction, and closes its route.
type middlewareKind struct {
	// same has lbctl's label for each option that means the same. An option with no label is left to carry.
	same map[string]string
	// carry sees to the rest, and returns why it cannot.
	carry func(*middleware) error
	// restricts is whether it keeps requests out. If so, an option that is not in same closes its route too.
	restricts bool
}

var allowList = middlewareKind{same: map[string]string{"sourcerange": "allow"}, restricts: true}

var middlewareKinds = map[string]middlewareKind{
	"ipallowlist": allowList,
	"ipwhitelist": allowList,
	"basicauth": {
		same:      map[string]string{"users": "basic_auth.users", "realm": "basic_auth.realm", "removeheader": ""},
		carry:     (*middleware).basicAuth,
		restricts: true,
	},
	"forwardauth": {
		same: map[string]string{
			"address": "forward_auth.url", "authresponseheaders": "forward_auth.copy_headers",
			"trustforwardheader": "", "maxresponsebodysize": "",
		},
		restricts: true,
	},
	"ratelimit": {
		same: map[string]string{"average": "",
			"burst": "", "period": "", "sourcecriterion.requestheadername": "rate_limit.header"},
		carry:     (*middleware).rateLimit,
		restricts: true,
	},
	"inflightreq": {same: map[string]string{"amount": "max_connections"}, carry: (*middleware).inFlight, restricts: true},
	"buffering":   {carry: (*middleware).buffering},
	"headers":     {carry: (*middleware).headers},
	"stripprefix": {carry: (*middleware).stripPrefix},
	"addprefix":   {carry: (*middleware).addPrefix},
	"replacepath": {same: map[string]string{"path": "rewrite.path"}},
	"compress":    {carry: (*middleware).compress},

	"redirectscheme":    {carry: (*middleware).redirectScheme},
	"redirectregex":     {carry: lacking("write it as a route with match: regex and a redirect")},
	"replacepathregex":  {carry: lacking("write it as a route with match: regex and rewrite.path")},
	"stripprefixregex":  {carry: lacking("write it as a route with match: regex and rewrite.path")},
	"grpcweb":           {carry: lacking("lbctl does not translate gRPC-Web")},
	"passtlsclientcert": {carry: lacking("lbctl names a client's certificate in headers of its own")},

	"retry":          {carry: otherwise("lbctl retries on another endpoint by default")},
	"circuitbreaker": {carry: otherwise("lbctl ejects endpoints that fail by default")},
	"errors":         {carry: otherwise("it is left out: error_pages in a rule set covers only HAProxy's own errors")},
	"contenttype":    {carry: otherwise("lbctl never guesses a content type")},
}

func lacking(cure string) func(*middleware) error {
	return func(*middleware) error { return errors.New("it is left out: " + cure) }
}

func otherwise(how string) func(*middleware) error {
	return func(m *middleware) error {
		m.differs(m.subject, "%s", how)
		return nil
	}
}

func (t *traefik) applyMiddlewares(r *router, names []string, applied map[string]bool) {
	for _, name := range names {
		name = strings.TrimSuffix(strings.ToLower(name), "@docker")
		if applied[name] {
			continue
		}
		applied[name] = true
		kinds := t.middlewares[r.protocol+"."+name].groups("")
		if len(kinds) == 0 {
			r.closeBy(r.rules, name, "middleware "+name, "it is not defined in these files, and may be a restriction")
		}
		for _, kind := range keysOf(kinds) {
			if kind == "chain" {
				t.applyMiddlewares(r, list(kinds[kind]["middlewares"]), applied)
			} else {
				r.apply(name, kind, kinds[kind])
			}
		}
	}
}

func (r *router) apply(name, kindName string, options values) {
	m := &middleware{router: r, subject: "middleware " + name, options: options, out: values{}}
	kind, known := middlewareKinds[kindName]
	if !known {
		r.closeBy(r.rules, name, m.subject, "lbctl has nothing like "+kindName+", which may be a restriction")
		return
	}
	switch err := m.read(kind); {
	case err != nil && (kind.restricts || errors.Is(err, errHosts)):
		r.closeBy(r.rules, name, m.subject, err.Error())
	case err != nil:
		r.refuse(m.subject, "%v", err)
	default:
		maps.Copy(r.rules, m.out)
		if !slices.ContainsFunc(r.findings, func(f finding.Finding) bool { return f.Subject == m.subject }) {
			r.carried(m.subject)
		}
	}
}

func (m *middleware) read(kind middlewareKind) error {
	for _, option := range keysOf(m.options) {
		label, known := kind.same[option]
		if label != "" {
			m.out[label] = strings.ReplaceAll(m.options[option], ", ", ",")
		}
		if !known && kind.restricts {
			return fmt.Errorf("no label can carry its %s", option)
		}
	}
	if kind.carry != nil {
		if err := kind.carry(m); err != nil {
			return err
		}
	}
	if kind.restricts && len(m.out) == 0 {
		return errors.New("it has no value")
	}
	for label, value := range m.out {
		if had := m.rules[label]; kind.restricts && had != "" && had != value {
			return errors.New("the router has another of its kind, and one route's labels cannot hold both")
		}
	}
	return nil
}

func (m *middleware) basicAuth() error {
	if m.options["removeheader"] == "true" {
		m.out["request_headers.authorization"] = ""
	}
	return nil
}

// rateLimit allows Traefik's burst in the time that its average takes for so many.
func (m *middleware) rateLimit() error {
	average, err := strconv.Atoi(m.options["average"])
	burst, burstErr := strconv.Atoi(cmp.Or(m.options["burst"], "1"))
	period, periodErr := time.ParseDuration(withUnit(cmp.Or(m.options["period"], "1s")))
	if errors.Join(err, burstErr, periodErr) != nil || average <= 0 {
		return errors.New("its average, burst and period are not all plain numbers")
	}
	requests := max(average, burst)
	per := max(period*time.Duration(requests)/time.Duration(average), time.Second).Round(time.Millisecond)
	m.out["rate_limit.requests"], m.out["rate_limit.per"] = strconv.Itoa(requests), per.String()
	m.differs(m.subject, "it allows %d requests in each %s, and not a burst that refills bit by bit", requests, per)
	return nil
}

func (m *middleware) inFlight() error {
	if m.protocol == "http" {
		m.differs(m.subject, "it counts for each client, and not for the whole host: lbctl.maxconn bounds each endpoint")
	}
	return nil
}

func (m *middleware) buffering() error {
	if most := m.options["maxrequestbodybytes"]; most != "" && most != "0" {
		m.out["max_body"] = most
	}
	m.differs(m.subject, "bodies are passed on as they come")
	return nil
}

func (m *middleware) stripPrefix() error {
	path := strings.TrimSuffix(m.match["path"], "/")
	isOwn := func(prefix string) bool { return strings.TrimSuffix(prefix, "/") == path }
	isNear := func(prefix string) bool { return strings.HasPrefix(prefix, path) || strings.HasPrefix(path, prefix) }
	switch prefixes := list(m.options["prefixes"]); {
	case m.match["match"] != "regex" && slices.ContainsFunc(prefixes, isOwn):
		m.out["strip_prefix"] = "true"
	case m.match["match"] == "regex" || slices.ContainsFunc(prefixes, isNear):
		return errors.New("it is left out, since lbctl strips just a route's own path: give each prefix a route")
	}
	return nil
}

func (m *middleware) addPrefix() error {
	if m.match["match"] == "regex" {
		return errors.New("it is left out: write it as a rewrite.path")
	}
	kept := m.match["path"]
	if m.rules["strip_prefix"] != "" {
		kept = ""
		delete(m.rules, "strip_prefix")
	}
	m.out["rewrite.prefix"] = m.options["prefix"] + strings.TrimSuffix(kept, "/")
	return nil
}

func (m *middleware) compress() error {
	if m.options[""] != "false" {
		m.settings["compress"] = "true"
	}
	return nil
}

func (m *middleware) redirectScheme() error {
	if m.options["scheme"] != "https" {
		return errors.New("it is left out: write it as a redirect")
	}
	m.out["redirect_https"] = "true"
	return nil
}
