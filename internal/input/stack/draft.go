package stack

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/labels"
)

// A draft is the report on one service, in the making.
type draft struct {
	*service
	// out has lbctl's labels, without their prefix.
	out      values
	findings []finding.Finding
}

func (d *draft) find(verdict finding.Verdict, subject, format string, args ...any) {
	f := finding.Finding{Subject: asWritten(subject), Verdict: verdict, Detail: asWritten(fmt.Sprintf(format, args...))}
	if !slices.Contains(d.findings, f) {
		d.findings = append(d.findings, f)
	}
}

func asWritten(text string) string { return strings.ReplaceAll(text, variable, "$") }

func (d *draft) carried(subject string) { d.find(finding.Carried, subject, "") }

func (d *draft) differs(subject, format string, args ...any) {
	d.find(finding.Differs, subject, format, args...)
}

func (d *draft) refuse(subject, format string, args ...any) {
	d.find(finding.Refused, subject, format, args...)
}

var notInName = regexp.MustCompile(`@.*|` + variable + `\{[^}]*\}|[^-\w]`)

// nameFor returns a name that lbctl takes for a service, a route or a rule set.
func nameFor(text string) string {
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(text, "-"), "-_"), "unnamed")
}

// closeBy has some labels use a rule set, so that they let nobody in until the user has written it.
func (d *draft) closeBy(into values, set, subject, reason string) {
	set = nameFor(set)
	if !slices.Contains(list(into["use"]), set) {
		into["use"] = strings.TrimPrefix(into["use"]+","+set, ",")
	}
	d.refuse(subject, "%s; its requests get 403 until lbctl.yaml has the rule set %s", reason, set)
}

// closeAll is closeBy for each of lbctl's services that the container has.
func (d *draft) closeAll(set, subject, reason string) {
	prefixes := []string{""}
	for _, name := range keysOf(d.out.groups("services.")) {
		prefixes = append(prefixes, "services."+name+".")
	}
	for _, prefix := range prefixes {
		own := values{"use": d.out[prefix+"use"]}
		d.closeBy(own, set, subject, reason)
		d.add(prefix, own)
	}
}

// add puts some labels among the service's, each after a prefix.
func (d *draft) add(prefix string, more values) {
	for key, value := range more {
		d.out[prefix+key] = value
	}
}

// list splits a value at its commas.
func list(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (d *draft) report() Report {
	d.validate()
	r := Report{Service: d.name, Verdict: finding.Overall(d.findings), Labels: map[string]string{}}
	r.Findings = append([]finding.Finding{}, d.findings...)
	for key, value := range d.out {
		r.Labels[labels.Prefix+escape.Replace(key)] = escape.Replace(value)
	}
	return r
}

// validate reads the labels as the Docker source will. It cannot judge those with a variable anywhere but in a host.
func (d *draft) validate() {
	given := map[string]string{}
	for key, value := range d.out {
		if key == "host" || strings.HasSuffix(key, ".host") {
			value = variables.ReplaceAllString(value, "x")
		}
		if strings.Contains(value, variable) {
			return
		}
		given[labels.Prefix+key] = value
	}
	set, err := labels.FromMap(labels.Named(given, "unnamed")).ParseContainer()
	if err = cmp.Or(err, set.Unknown, set.Validate()); err != nil {
		d.refuse("labels", "lbctl would leave the container out: %v", err)
	}
}
