// Package stack reads the labels of Traefik and the variables of nginx-proxy in some Compose files,
// and gives lbctl's labels for them.
//
// A restriction that cannot be carried over closes its route,
// by a label lbctl.use that names a rule set which does not exist yet.
package stack

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/input/finding"
)

// Stack is the services of some Compose files. The zero value has none.
type Stack struct {
	services map[string]*service
	includes bool
}

type service struct {
	name, image string
	labels, env values
	command     []string
	ports       []port
	// mounts has the source of each, by its target.
	mounts map[string]string
	// unread has the keys by which it takes settings from elsewhere.
	unread []string
}

// file is as much of Compose's format as bears on a proxy.
type file struct {
	Include  yaml.Node
	Services map[string]struct {
		Image       string
		Labels      values
		Environment environment
		Deploy      struct{ Labels values }
		Command     words
		Volumes     []mount
		Ports       []port
		Extends     yaml.Node
		EnvFile     yaml.Node `yaml:"env_file"`
		LabelFile   yaml.Node `yaml:"label_file"`
	}
}

// IsCompose reports whether a text is a Compose file, and not Kubernetes' manifests.
func IsCompose(text string) bool {
	var top struct{ Kind, Services, Include yaml.Node }
	return yaml.Unmarshal([]byte(text), &top) == nil && top.Kind.IsZero() && (!top.Services.IsZero() || !top.Include.IsZero())
}

// Read adds a file. As in Compose, its values win over those of the files before it.
func (s *Stack) Read(text string) error {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var f file
		if err := decoder.Decode(&f); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.add(f)
	}
}

func (s *Stack) add(f file) {
	s.includes = s.includes || !f.Include.IsZero()
	if s.services == nil {
		s.services = map[string]*service{}
	}
	for name, given := range f.Services {
		own := s.services[name]
		if own == nil {
			own = &service{name: name, labels: values{}, env: values{}, mounts: map[string]string{}}
			s.services[name] = own
		}
		own.image = cmp.Or(given.Image, own.image)
		maps.Copy(own.labels, given.Deploy.Labels)
		maps.Copy(own.labels, given.Labels)
		maps.Copy(own.env, given.Environment)
		if given.Command != nil {
			own.command = given.Command
		}
		own.ports = append(own.ports, given.Ports...)
		for _, m := range given.Volumes {
			own.mounts[strings.TrimSuffix(m.Target, "/")] = m.Source
		}
		for key, node := range map[string]yaml.Node{"extends": given.Extends,
			"env_file": given.EnvFile, "label_file": given.LabelFile} {
			if !node.IsZero() {
				own.unread = append(own.unread, key)
			}
		}
	}
}

func (s *Stack) inOrder() []*service {
	return slices.SortedFunc(maps.Values(s.services), func(a, b *service) int { return strings.Compare(a.name, b.name) })
}

// Report is on one service of Compose.
type Report struct {
	Service string          `json:"service"`
	Verdict finding.Verdict `json:"verdict"`
	// Labels are as a Compose file has them, with each $ of their own doubled.
	Labels   map[string]string `json:"labels"`
	Findings []finding.Finding `json:"findings"`
}

// Review returns a report for each service that either proxy bears on, in order of name.
func (s *Stack) Review() []Report {
	drafts := map[string]*draft{}
	for _, own := range s.inOrder() {
		drafts[own.name] = &draft{service: own, out: values{}}
	}
	newTraefik(s).carry(drafts)
	carryNginxProxy(s, drafts)

	reports := []Report{}
	if s.includes {
		unread := finding.Finding{Subject: "include", Verdict: finding.Refused, Detail: unreadCure}
		reports = append(reports, Report{Service: "(the files)", Verdict: finding.Refused, Findings: []finding.Finding{unread}})
	}
	for _, own := range s.inOrder() {
		d := drafts[own.name]
		for _, key := range slices.Sorted(slices.Values(own.unread)) {
			switch {
			case key == "env_file":
			case len(d.out) > 0:
				d.closeAll("unread", key, unreadCure)
			default:
				d.refuse(key, unreadCure)
			}
		}
		if len(d.out)+len(d.findings) > 0 {
			reports = append(reports, d.report())
		}
	}
	return reports
}

const unreadCure = `it is not read, and may bring restrictions: use "docker compose config --no-interpolate | lbctl migrate -f -"`
