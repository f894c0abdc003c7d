package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A follower adds up a planner's updates, as the source does.
type follower struct {
	planner plan.Planner
	parts   set.Set[*plan.Part]
	ledger  gateway.Ledger
}

func (f *follower) plan(in plan.Input, changed []parts.Key) plan.Update {
	update := f.planner.Plan(in, changed)
	for _, p := range update.Gone {
		delete(f.parts, p)
		f.ledger.Remove(p.Gateways)
	}
	for _, p := range update.Made {
		f.parts.Add(p)
		f.ledger.Add(p.Gateways)
	}
	return update
}

var transitionTime = regexp.MustCompile(`"lastTransitionTime":"[^"]*"`)

// everything gives each thing that some parts say a line, in order. Only a note may be there twice, and is then once.
func everything(t *testing.T, list []*plan.Part, ledger *gateway.Ledger, in plan.Input) []string {
	var lines []string
	var notes set.Set[string]
	for _, p := range list {
		for _, s := range p.Services {
			lines = append(lines, fmt.Sprint("service ", flow(t, s), p.Targets[s.Name]))
		}
		for _, c := range p.Certificates {
			lines = append(lines, "certificate "+flow(t, c))
		}
		for _, l := range p.Listeners {
			lines = append(lines, "listener "+flow(t, l))
		}
		for _, n := range p.Notes {
			notes.Add(fmt.Sprint("note ", n))
		}
		for host, namespace := range p.Ties {
			lines = append(lines, "tie "+host+" "+namespace)
		}
		for _, r := range p.Ingresses {
			lines = append(lines, fmt.Sprint("ingress ", r.UID, r.Findings, r.Services))
		}
	}
	for _, u := range ledger.Updates(in.Gateways(), nil) {
		lines = append(lines, fmt.Sprint("status ", plan.KeyOf(u.Object), transitionTime.ReplaceAllString(string(u.Status), "")))
	}
	return slices.Sorted(slices.Values(slices.AppendSeq(lines, maps.Keys(notes))))
}

// objectsOfCases returns those of each file in testdata. They share names, hosts and Services, and so clash in many ways.
func objectsOfCases(t *testing.T) (cases [][]metav1.Object) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		require.NoError(t, err)
		i := slices.IndexFunc(archive.Files, func(f txtar.File) bool { return f.Name == "objects" })
		cases = append(cases, readObjects(t, testbed.Read(t, "testdata/base.yaml")+"---\n"+string(archive.Files[i].Data)))
	}
	return cases
}

func TestPlanningWhatChangesGivesThePlanFromNothing(t *testing.T) {
	t.Parallel()
	cases := objectsOfCases(t)
	writer := crowd{rand.New(rand.NewPCG(0, 0))}
	ground, crowded := readObjects(t, writer.ground()), readObjects(t, writer.objects(1000))
	options := []string{"", "nginx_defaults: true", "tie_hosts: true", "tie_hosts: false", "gateway_addresses: [192.0.2.0/29]"}
	var severalParts, steps int
	for seed := range *seeds {
		dice := rand.New(rand.NewPCG(seed, 0))
		first, pool := ground, crowded
		if seed%8 == 0 {
			first = cases[seed/8%uint64(len(cases))]
			pool = slices.Concat(first, cases[dice.IntN(len(cases))])
		}
		option := options[dice.IntN(len(options))]
		present := map[parts.Key]metav1.Object{}
		for _, o := range first {
			present[plan.KeyOf(o)] = o
		}
		changed := keysOf(first)
		var f follower
		var whole *plan.Part
		var ties map[string]string
		for step := range 25 {
			for range 1 + dice.IntN(2) {
				o := pool[dice.IntN(len(pool))]
				changed = append(changed, plan.KeyOf(o))
				if present[plan.KeyOf(o)] = o; dice.IntN(3) == 0 {
					delete(present, plan.KeyOf(o))
				}
			}
			objects := slices.Collect(maps.Values(present))
			in := inputOf(t, objects, option)
			in.IngressOptions.Listeners = append(slices.Clone(listeners), lb.Listener{Name: "through", Bind: "8443", Protocol: lb.SNI})
			in.IngressOptions.Ties = ties
			f.plan(in, changed)
			changed = nil
			whole = plan.Whole(in, keysOf(objects), whole)
			var ledger gateway.Ledger
			ledger.Add(whole.Gateways)

			want := everything(t, []*plan.Part{whole}, &ledger, in)
			require.Equal(t, want, everything(t, slices.Collect(maps.Keys(f.parts)), &f.ledger, in), "seed %d, step %d", seed, step)
			if dice.IntN(3) == 0 { // the record lags
				ties = whole.Ties
			}
			if steps++; len(f.parts) > 2 {
				severalParts++
			}
		}
	}
	assert.Greater(t, severalParts, steps/3, "or else the test says little")
}

func TestAChangeIsPlannedWithoutTheObjectsThatItDoesNotBearOn(t *testing.T) {
	text := testbed.Read(t, "testdata/base.yaml") + `---
{kind: GatewayClass, metadata: {name: lbctl}, spec: {controllerName: example.com/lbctl}}
---
{kind: Gateway, metadata: {name: all}, spec: {gatewayClassName: lbctl, listeners: [{name: web, port: 80, protocol: HTTP}]}}`
	for i := range 20 {
		text += fmt.Sprintf(`
---
{kind: Service, metadata: {name: i%d}, spec: {ports: [{port: 80, protocol: TCP}]}}
---
{kind: Service, metadata: {name: r%[1]d}, spec: {ports: [{port: 80, protocol: TCP}]}}
---
{kind: Ingress, metadata: {name: i%[1]d}, spec: {ingressClassName: lbctl, rules: [{host: i%[1]d.test, http: {paths: [
  {path: /, pathType: Prefix, backend: {service: {name: i%[1]d, port: {number: 80}}}}]}}]}}
---
{kind: HTTPRoute, metadata: {name: r%[1]d}, spec: {parentRefs: [{name: all}], hostnames: [r%[1]d.test],
  rules: [{backendRefs: [{name: r%[1]d, port: 80}]}]}}`, i)
	}
	objects := readObjects(t, text)
	in := inputOf(t, objects, "")
	var f follower
	f.plan(in, keysOf(objects))

	for key, want := range map[parts.Key][]string{
		{Kind: "Ingress", Name: "default/i7"}:   {"default.i7.80"},
		{Kind: "Service", Name: "default/i8"}:   {"default.i8.80"},
		{Kind: "HTTPRoute", Name: "default/r7"}: {"gw_default.r7.80"},
		{Kind: "Secret", Name: "default/other"}: nil,
	} {
		var planned []string
		for _, p := range f.plan(in, []parts.Key{key}).Made {
			for _, s := range p.Services {
				planned = append(planned, s.Name)
			}
		}
		assert.Equal(t, want, planned, key)
	}
}

func TestTheLastGoodAnnotationsOutlastTheirPart(t *testing.T) {
	var f follower
	headersWith := func(annotation string) map[string]string {
		objects := readObjects(t, testbed.Read(t, "testdata/base.yaml")+`---
{kind: Ingress, metadata: {name: shop, annotations: {`+annotation+`}}, spec: {rules: [{host: shop.test, http: {paths: [
  {path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}]}}`)
		f.plan(inputOf(t, objects, ""), keysOf(objects))
		for p := range f.parts {
			if len(p.Services) > 0 {
				return p.Services[0].Routes[0].ResponseHeaders
			}
		}
		return nil
	}
	good := headersWith("lbctl.response_headers.X-A: b")
	require.Len(t, good, 1)
	assert.Equal(t, good, headersWith("lbctl.strip_prefix: perhaps"))
	assert.Equal(t, good, headersWith("lbctl.strip_prefix: never"))
}
