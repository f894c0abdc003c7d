// Package nginx reads the annotations that ingress-nginx knows, and judges those of other controllers. It does no I/O.
package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/lb"
)

// Prefix begins the keys.
const Prefix = "nginx.ingress.kubernetes.io/"

// Settings are what the annotations of one Ingress ask for.
type Settings struct {
	// Rules are for each of its routes, and Backend has the settings for each of its Services.
	Rules   lb.Rules
	Backend lb.Service
	// HostRules yield to those. With HasServerSnippet, they are for the other Ingresses of its hosts too.
	HostRules        lb.Rules
	HasServerSnippet bool
	// Locations are the routes that its server-snippet adds to each of its hosts.
	Locations []lb.Route
	// HSTS is that header's value for a host with a certificate.
	HSTS string
	// Fallback names the Service for when its own have no pod that serves.
	Fallback string

	// Present is whether it has any such annotation, and Patterns whether they make its hosts' paths patterns.
	Present, Patterns bool
	// Rewrite is the new path, with $1 to $9 for a pattern's groups.
	Rewrite string
	// SSLRedirect says whether to redirect a host that has a certificate, if it is set.
	SSLRedirect *bool
	AppRoot     string
	FromToWWW   bool
	Canary      *Canary

	// These are about its whole hosts. ClientCA is PEM, from the Secret named ClientSecret.
	Passthrough, ClosesHosts bool
	ClientCA, ClientSecret   string

	Findings []finding.Finding
}

// Secrets returns the data of one in the Ingress's namespace.
type Secrets func(name string) (map[string][]byte, error)

// ErrUnseen is for a Secret that may well exist.
var ErrUnseen = errors.New("its Secret is not in the input, so that was not checked")

// Setting is what an Ingress is read in.
type Setting struct {
	Namespace string
	Secrets   Secrets
	// Config has keys of ingress-nginx's ConfigMap.
	Config map[string]string
	// AsNginx is whether the Ingress is to be served as ingress-nginx did, which ignored other controllers' annotations.
	AsNginx bool
}

type reader struct {
	Settings
	Setting
	// given has the annotations, without their prefix, and verdicts what became of each.
	given    map[string]string
	verdicts map[string]finding.Finding
	// inherited has, for those that are only defaults, their keys in the ConfigMap.
	inherited map[string]string
}

// Read reads an Ingress's annotations, less those that someone else has taken up.
func Read(annotations map[string]string, in Setting) Settings {
	r := read(annotations, in)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if f, found := r.verdictOn(key, annotations[key]); found {
			f.Subject = key
			r.Findings = append(r.Findings, f)
			r.ClosesHosts = r.ClosesHosts || f.Verdict == finding.Refused && isForWholeHost(strings.TrimPrefix(key, Prefix))
		}
	}
	for _, f := range r.configFindings() {
		if (f.Verdict.Fails() || !Honours(f.Subject)) && r.Canary == nil {
			f.Subject += " of nginx_config"
			r.Findings = append(r.Findings, f)
		}
	}
	return r.Settings
}

func read(annotations map[string]string, in Setting) *reader {
	r := &reader{Setting: in, given: map[string]string{}, verdicts: map[string]finding.Finding{}, inherited: map[string]string{}}
	for key, value := range annotations {
		if name, ok := strings.CutPrefix(key, Prefix); ok && !strings.Contains(name, "/") {
			r.given[name] = strings.TrimSpace(value)
		}
	}
	r.Present = len(r.given) > 0
	r.readCanary()
	r.readAffinity()
	if r.Canary == nil {
		r.inherit()
		r.readPaths()
		r.readRedirects()
		r.readCORS()
		r.readBackend()
		r.readAccess()
		r.readSnippets()
		r.readConfig()
	}
	return r
}

// verdictOn reports false for an annotation that is not meant for an ingress controller.
func (r *reader) verdictOn(key, value string) (finding.Finding, bool) {
	name, isOurs := strings.CutPrefix(key, Prefix)
	switch f, found := r.verdicts[name]; {
	case isOurs && found:
		return f, true
	case isOurs && r.Canary != nil:
		return finding.Finding{Verdict: finding.Carried, Detail: "a canary follows its main Ingress, as in ingress-nginx"}, true
	case isOurs:
		return judgeUnread(name, value), true
	}
	f, found := Judge(key, value)
	hasOwnLimit := strings.HasSuffix(key, "body-size") && r.given["proxy-body-size"] != ""
	if r.AsNginx && (f.Verdict == finding.Ignored || hasOwnLimit) {
		f = finding.Finding{Verdict: finding.Carried, Detail: "ingress-nginx ignores it too"}
	}
	return f, found
}

func isForWholeHost(name string) bool {
	return name == "server-snippet" || strings.HasPrefix(name, "auth-tls-")
}

// take returns the value of the first of some annotations that has one, and counts them as carried.
func (r *reader) take(names ...string) (value string) {
	for _, name := range slices.Backward(names) {
		if given, ok := r.given[name]; ok {
			value = cmp.Or(given, value)
			r.verdicts[name] = cmp.Or(r.verdicts[name], finding.Finding{Verdict: finding.Carried})
		}
	}
	return value
}

func (r *reader) say(verdict finding.Verdict, name, format string, args ...any) {
	if r.verdicts[name].Verdict != finding.Refused {
		r.verdicts[name] = finding.Finding{Verdict: verdict, Detail: fmt.Sprintf(format, args...)}
	}
}

// flag takes a value that is no boolean for the default, as ingress-nginx does.
func (r *reader) flag(name string, otherwise bool) bool {
	text := r.take(name)
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		r.say(finding.Ignored, name, "%.60q is neither true nor false", text)
	}
	return err == nil && value || err != nil && otherwise
}

// number gives a verdict on a value that is none, and then returns the default.
func (r *reader) number(name string, otherwise int, ifBad finding.Verdict) int {
	const most = 1_000_000_000
	text := r.take(name)
	n, err := strconv.Atoi(text)
	if err == nil && n >= 0 && n <= most {
		return n
	}
	if text != "" {
		r.say(ifBad, name, "%.60q is not a whole number from 0 to %d", text, most)
	}
	return otherwise
}

func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// accepts reports whether lbctl takes the service that an annotation leads to. If not, it gives a verdict.
func (r *reader) accepts(name string, s lb.Service, otherwise finding.Verdict) bool {
	err := labels.Set{Service: s}.Validate()
	if err != nil {
		r.say(otherwise, name, "%v", err)
	}
	return err == nil
}

// secret returns nil if it cannot be had.
func (r *reader) secret(name string) map[string][]byte {
	reference := r.take(name)
	data, err := r.Secrets(strings.TrimPrefix(reference, r.Namespace+"/"))
	switch {
	case strings.Contains(strings.TrimPrefix(reference, r.Namespace+"/"), "/"):
		r.say(finding.Refused, name, "the Secret %.300s is in another namespace", reference)
		return nil
	case errors.Is(err, ErrUnseen):
		r.say(finding.Carried, name, "%v", err)
	case err != nil:
		r.say(finding.Refused, name, "%v", err)
	}
	return data
}
