package plan_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

var (
	update = flag.Bool("update", false, "write the sections services and status")
	seeds  = flag.Uint64("seeds", 150, "how many random histories to plan")
)

// TestPlans runs each file in testdata. These are its sections:
//
//	options   optional YAML, for the type options
//	objects   the cluster's, after those of base.yaml, oldest first; the namespace defaults to "default"
//	requests  lines of "[METHOD] URL [| HEADER]... -> ANSWER", where the answer is a status or the Services' ports
//	services  the plan's listeners, certificates and services
//	status    each Ingress's findings, each condition of Gateway API's objects, and the notes
//
// The flag -update writes the last two, and never the requests.
func TestPlans(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			runCase(t, path)
		})
	}
}

func runCase(t *testing.T, path string) {
	archive, err := txtar.ParseFile(path)
	require.NoError(t, err)
	sections := map[string]string{}
	for _, file := range archive.Files {
		sections[file.Name] = string(file.Data)
	}
	objects := readObjects(t, testbed.Read(t, "testdata/base.yaml")+"---\n"+sections["objects"])
	in := inputOf(t, objects, sections["options"])
	outcome := plan.Whole(in, keysOf(objects), nil)

	balancer, portAt := serve(t, outcome.Plan, in.IngressOptions.Listeners)
	require.NotEmpty(t, sections["requests"])
	for line := range strings.Lines(sections["requests"]) {
		request, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		assert.Equal(t, want, reply(t, balancer, portAt, request), request)
	}

	services := describeServices(t, outcome.Plan)
	status := describeStatus(t, in, outcome, balancer.Owner("cluster").Rejected())
	if *update {
		archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return f.Name == "services" || f.Name == "status" })
		archive.Files = append(archive.Files, txtar.File{Name: "services", Data: []byte(services)}, txtar.File{Name: "status", Data: []byte(status)})
		testbed.Write(t, path, string(txtar.Format(archive)))
		return
	}
	assert.Equal(t, sections["services"], services)
	assert.Equal(t, sections["status"], status)

	slices.Reverse(objects)
	reordered := plan.Whole(inputOf(t, objects, sections["options"]), keysOf(objects), nil)
	assert.Equal(t, outcome.Plan, reordered.Plan, "the order in which the caches list the objects does not matter")
}

func TestAPlanThatIsBehindDoesNotMoveAGatewaysAddress(t *testing.T) {
	objects := readObjects(t, testbed.Read(t, "testdata/base.yaml")+`---
{kind: GatewayClass, metadata: {name: lbctl}, spec: {controllerName: example.com/lbctl}}
---
{kind: Gateway, metadata: {name: late}, spec: {gatewayClassName: lbctl, listeners: [{name: a, port: 80, protocol: HTTP}]}}`)
	in := inputOf(t, objects, "gateway_addresses: [192.0.2.0/29]")
	var ledger gateway.Ledger
	ledger.Add(plan.Whole(in, keysOf(objects), nil).Gateways)
	updates := func(published ...v1.GatewayStatusAddress) []gateway.Update {
		late := in.Gateways().Gateways[slices.IndexFunc(in.Gateways().Gateways, func(g *v1.Gateway) bool { return g.Name == "late" })].DeepCopy()
		late.Status.Addresses = published
		return ledger.Updates(gateway.Objects{Gateways: []*v1.Gateway{late}}, nil)
	}
	require.Len(t, updates(), 1)
	assert.Contains(t, string(updates()[0].Status), `"value":"192.0.2.`)
	assert.Empty(t, updates(v1.GatewayStatusAddress{Value: "192.0.2.7"}))
}

// serve puts a plan in force, with one pod behind each Service's port. It also returns the port that each pod's address is for.
func serve(t *testing.T, p plan.Plan, listeners []lb.Listener) (*lbtest.Balancer, map[string]string) {
	portAt := map[string]string{}
	snapshot := p.Snapshot
	snapshot.Services = slices.Clone(p.Services)
	for i, s := range snapshot.Services {
		for j, target := range p.Targets[s.Name] {
			address := fmt.Sprintf("10.0.%d.%d:80", i, j+1)
			portAt[address] = target.Key + ":" + target.Port
			snapshot.Services[i].Endpoints = append(snapshot.Services[i].Endpoints, lb.Endpoint{ID: fmt.Sprint(j), Address: address})
		}
	}
	balancer := lbtest.New(t, lb.Config{Listeners: listeners})
	if _, err := balancer.Owner("cluster").ReplaceContext(t.Context(), snapshot); err != nil {
		require.ErrorIs(t, err, lb.ErrRejected)
	}
	return balancer, portAt
}

// reply adds a redirect's location, or the path that the pods get if that is a new one.
func reply(t *testing.T, balancer *lbtest.Balancer, portAt map[string]string, line string) string {
	parts := strings.Split(line, " | ")
	words := append([]string{"GET"}, strings.Fields(parts[0])...)
	method, url := words[len(words)-2], words[len(words)-1]
	request := httptest.NewRequestWithContext(t.Context(), method, url, nil) // from 192.0.2.1
	for _, header := range parts[1:] {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	answer := balancer.Do(request)
	if answer.Request == nil {
		return strings.TrimSpace(fmt.Sprint(answer.Status, " ", answer.Header.Get("Location")))
	}
	var ports []string
	for _, address := range answer.Addresses {
		ports = append(ports, portAt[address])
	}
	slices.Sort(ports)
	if path := answer.Request.URL.Path; path != request.URL.Path {
		ports = append(ports, path)
	}
	return strings.Join(ports, " ")
}

// describeServices gives each listener, certificate, service and route one line, without keys or dates.
func describeServices(t *testing.T, p plan.Plan) string {
	var text strings.Builder
	for _, l := range p.Listeners {
		if l.ClientCA != "" {
			l.ClientCA = "PEM"
		}
		fmt.Fprintln(&text, "listener", flow(t, l))
	}
	for _, c := range p.Certificates {
		c.PEM = "PEM"
		fmt.Fprintln(&text, "certificate", flow(t, c))
	}
	for _, s := range p.Services {
		routes := s.Routes
		s.Routes = nil
		if s.TLS != nil && s.TLS.CA != "" {
			s.TLS = &lb.EndpointTLS{ServerName: s.TLS.ServerName, CA: "PEM"}
		}
		fmt.Fprint(&text, "service ", flow(t, s))
		for _, target := range p.Targets[s.Name] {
			fmt.Fprintf(&text, " on %s:%s", target.Key, target.Port)
		}
		fmt.Fprintln(&text)
		for _, r := range routes {
			r.Created = time.Time{}
			fmt.Fprintln(&text, "  route", flow(t, r))
		}
	}
	return text.String()
}

// flow returns a value's JSON, without its quotes.
func flow[T any](t *testing.T, value T) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	require.NoError(t, encoder.Encode(value))
	return strings.NewReplacer(`":`, ": ", `,"`, ", ", `"`, "", "\n", "").Replace(text.String())
}

func describeStatus(t *testing.T, in plan.Input, outcome *plan.Part, problems []lb.Problem) string {
	var lines []string
	for _, result := range outcome.Ingresses {
		for _, f := range result.Findings {
			line := fmt.Sprintf("ingresses %s/%s: %s %s: %s", result.Namespace, result.Name, f.Verdict, f.Subject, f.Detail)
			lines = append(lines, strings.TrimSuffix(line, ": "))
		}
	}
	var ledger gateway.Ledger
	ledger.Add(outcome.Gateways)
	for _, u := range ledger.Updates(in.Gateways(), problems) {
		var s status
		require.NoError(t, json.Unmarshal(u.Status, &s))
		lines = append(lines, s.describe(u.Resource+" "+keyOf(u.Object))...)
	}
	ingresses := ingress.Objects{Ingresses: in.Ingresses(), Classes: in.Classes}
	for _, note := range slices.Concat(outcome.Notes, ingress.PassedOver(ingresses, in.IngressOptions)) {
		lines = append(lines, fmt.Sprintf("note %s: %s", cmp.Or(note.ID, note.Service), note.Message))
	}
	for _, p := range problems {
		lines = append(lines, fmt.Sprintf("problem %s: %s", p.Subject, p.Message))
	}
	return strings.Join(append(lines, ""), "\n")
}

// A status has the fields of that of any object of Gateway API, and of its parts.
type status struct {
	Name                          string
	AttachedRoutes                *int
	Conditions                    []metav1.Condition
	Listeners, Parents, Ancestors []status
}

func (s status) describe(subject string) (lines []string) {
	var words []string
	for _, c := range s.Conditions {
		switch {
		case c.Status == metav1.ConditionTrue && c.Reason == c.Type:
			words = append(words, c.Type)
		case c.Status == metav1.ConditionTrue:
			words = append(words, fmt.Sprintf("%s (%s: %s)", c.Type, c.Reason, c.Message))
		default:
			words = append(words, fmt.Sprintf("not %s (%s: %s)", c.Type, c.Reason, c.Message))
		}
	}
	if s.AttachedRoutes != nil {
		words = append(words, fmt.Sprint(*s.AttachedRoutes, " attached"))
	}
	if len(words) > 0 {
		lines = append(lines, subject+": "+strings.Join(words, ", "))
	}
	for _, part := range slices.Concat(s.Listeners, s.Parents, s.Ancestors) {
		lines = append(lines, part.describe(strings.TrimSpace(subject+" "+part.Name))...)
	}
	return lines
}

func TestNineInTenRecipesCarryOver(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/nginx-recipes.txtar")
	require.NoError(t, err)
	objects := readObjects(t, testbed.Read(t, "testdata/base.yaml")+"---\n"+string(archive.Files[1].Data))
	results := plan.Whole(inputOf(t, objects, string(archive.Files[0].Data)), keysOf(objects), nil).Ingresses
	require.Len(t, results, 30)
	var others []string
	for _, r := range results {
		if finding.Overall(r.Findings) != finding.Carried {
			others = append(others, r.Name)
		}
	}
	assert.Equal(t, []string{"loki", "mattermost", "vaultwarden"}, others)
}
