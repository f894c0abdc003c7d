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

type reader struct {
	Settings
	namespace string
	given     map[string]string
	secrets   Secrets
	verdicts  map[string]finding.Finding
}

// Read reads an Ingress's annotations, less those that someone else has taken up.
func Read(namespace string, annotations map[string]string, secrets Secrets) Settings {
	r := &reader{namespace: namespace, given: map[string]string{}, secrets: secrets, verdicts: map[string]finding.Finding{}}
	for key, value := range annotations {
		if name, ok := strings.CutPrefix(key, Prefix); ok {
			r.given[name] = strings.TrimSpace(value)
		}
	}
	r.Present = len(r.given) > 0
	r.readCanary()
	r.readAffinity()
	if r.Canary == nil {
		r.readPaths()
		r.readRedirects()
		r.readCORS()
		r.readBackend()
		r.readAccess()
	}

	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, isOurs := strings.CutPrefix(key, Prefix)
		f, found := r.verdicts[name]
		switch {
		case isOurs && found:
		case isOurs && r.Canary != nil:
			f, found = finding.Finding{Verdict: finding.Carried, Detail: "a canary follows its main Ingress, as in ingress-nginx"}, true
		default:
			f, found = Judge(key, annotations[key])
		}
		if found {
			f.Subject = key
			r.Findings = append(r.Findings, f)
			r.ClosesHosts = r.ClosesHosts || f.Verdict == finding.Refused && isOurs && isForWholeHost(name)
		}
	}
	return r.Settings
}

func isForWholeHost(name string) bool {
	return name == "server-snippet" || strings.HasPrefix(name, "auth-tls-")
}

// take returns the value of the first of some annotations that has one, and counts them as carried.
func (r *reader) take(names ...string) (value string) {
	for _, name := range slices.Backward(names) {
		if given, ok := r.given[name]; ok {
			value = cmp.Or(given, value)
			r.verdicts[name] = finding.Finding{Verdict: finding.Carried}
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
	data, err := r.secrets(strings.TrimPrefix(reference, r.namespace+"/"))
	switch {
	case strings.Contains(strings.TrimPrefix(reference, r.namespace+"/"), "/"):
		r.say(finding.Refused, name, "the Secret %.300s is in another namespace", reference)
		return nil
	case errors.Is(err, ErrUnseen):
		r.say(finding.Carried, name, "%v", err)
	case err != nil:
		r.say(finding.Refused, name, "%v", err)
	}
	return data
}
