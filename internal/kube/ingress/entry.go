package ingress

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb"
)

// An entry is an Ingress of our class, with its annotations read.
type entry struct {
	Result
	own   labels.Set
	nginx nginx.Settings
	// asNginx is whether it is read as ingress-nginx would, also where that is not the standard.
	asNginx bool
	// closed is whether it has a restriction that cannot be enforced. Its routes then refuse every request.
	closed bool
	paths  []*path
}

// readIngress adds an entry for an Ingress of our class.
func (d *draft) readIngress(ingress *networkingv1.Ingress) *entry {
	e := &entry{Result: Result{Ingress: ingress}, asNginx: d.NginxDefaults}
	d.entries = append(d.entries, e)
	d.readOwnAnnotations(e)

	others := maps.Clone(ingress.Annotations)
	maps.DeleteFunc(others, func(key, _ string) bool { return d.Annotations[key] != nil })
	e.nginx = nginx.Read(others, nginx.Setting{
		Namespace: ingress.Namespace,
		Secrets:   func(name string) (map[string][]byte, error) { return d.secretData(e, name) },
		Config:    d.NginxConfig,
		AsNginx:   d.NginxDefaults,
	})
	for _, f := range e.nginx.Findings {
		d.find(e, f)
		e.closed = e.closed || f.Verdict == finding.Refused
	}
	d.survey(e)
	return e
}

func (d *draft) secretData(e *entry, name string) (map[string][]byte, error) {
	switch s := d.Secret(e.Namespace + "/" + name); {
	case s != nil && len(s.Data) > 0:
		return s.Data, nil
	case s != nil:
		return nil, fmt.Errorf("the Secret %.300s has no certificate and no hash of a password", name)
	case d.Partial:
		return nil, nginx.ErrUnseen
	default:
		return nil, fmt.Errorf("there is no Secret %.300s", name)
	}
}

var errServicesKey = errors.New("an Ingress takes lbctl.listener, conditions and rules: " +
	"settings such as lbctl.sticky.cookie belong on its Service")

func (d *draft) readOwnAnnotations(e *entry) {
	var readable bool
	e.own, readable = d.settings(e, "ingress "+keyOf(e), e.Annotations)
	e.closed = !readable
	rest := e.own.Service
	rest.Rules = lb.Rules{}
	rest.Routes = nil
	if !reflect.DeepEqual(rest, lb.Service{}) || e.own.Match == lb.Regex {
		d.reject(e, "annotations", errServicesKey)
	}
}

// settings calls Settings, and also records its faults against an Ingress.
func (d *draft) settings(e *entry, id string, annotations map[string]string) (labels.Set, bool) {
	before := len(d.Notes)
	set, ok := d.Settings(id, annotations)
	for _, note := range d.Notes[before:] {
		e.Findings = append(e.Findings, finding.Finding{Subject: id, Verdict: finding.Refused, Detail: note.Message})
	}
	return set, ok
}

// find records a finding once. A refusal is a problem too.
func (d *draft) find(e *entry, f finding.Finding) {
	if slices.Contains(e.Findings, f) {
		return
	}
	e.Findings = append(e.Findings, f)
	if f.Verdict == finding.Refused {
		d.Fault("", "ingress "+keyOf(e), errors.New(f.String()))
	}
}

func (d *draft) reject(e *entry, subject string, err error) {
	d.find(e, finding.Finding{Subject: subject, Verdict: finding.Refused, Detail: err.Error()})
}

func (d *draft) warn(e *entry, subject, detail string) {
	d.find(e, finding.Finding{Subject: subject, Verdict: finding.Doubtful, Detail: detail})
}

func (d *draft) differs(e *entry, subject, detail string) {
	d.find(e, finding.Finding{Subject: subject, Verdict: finding.Differs, Detail: detail})
}

func (d *draft) breaks(e *entry, subject, detail string) {
	d.find(e, finding.Finding{Subject: subject, Verdict: finding.Breaks, Detail: detail})
}

// rules merges the rules of both dialects. Where both have one of a kind lbctl's wins, unless that could let in more.
func (e *entry) rules() (lb.Rules, error) {
	own, theirs := e.own.Service.Rules, e.nginx.Rules
	if restrict.Clash(own, theirs) {
		return own, errors.New("both lbctl's annotations and ingress-nginx's give it a password, a login or a rate: keep one")
	}
	return own.Merge(theirs), nil
}

// restricts reports whether the Ingress is meant to refuse some requests.
func (e *entry) restricts() bool {
	return e.closed || e.own.Service.Restricts() || e.nginx.Rules.Restricts()
}
