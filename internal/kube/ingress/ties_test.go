package ingress

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/kube/gateway"
)

// planOf takes objects, oldest first, as "NAMESPACE HOST PATH [share=NAMESPACES|via=NAMESPACE]". One with via is a Gateway's route.
// It returns the namespaces that are refused.
func planOf(options Options, lines ...string) (plan Plan, refused []string) {
	var objects Objects
	for i, line := range lines {
		words := append(strings.Split(line, " "), "")
		meta := metav1.ObjectMeta{Namespace: words[0], Name: fmt.Sprint(i), CreationTimestamp: metav1.Unix(int64(i), 0)}
		key, value, _ := strings.Cut(words[3], "=")
		if key == "via" {
			options.HostClaims = append(options.HostClaims, gateway.HostClaim{Object: &meta, Host: words[1], Via: value})
			continue
		}
		if key == "share" {
			meta.Annotations = map[string]string{shareAnnotation: value}
		}
		backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "app", Port: networkingv1.ServiceBackendPort{Number: 80}}}
		rule := networkingv1.IngressRule{Host: words[1]}
		rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: words[2], Backend: backend}}}
		objects.Ingresses = append(objects.Ingresses, &networkingv1.Ingress{ObjectMeta: meta, Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{rule}}})
	}
	objects.Service = func(string) *corev1.Service { return nil }
	objects.Partial = true
	plan = new(Planner).Plan(objects, options)
	for _, r := range plan.Results {
		if strings.Contains(fmt.Sprint(r.Findings), "belongs to the namespace") {
			refused = append(refused, r.Namespace)
		}
	}
	for c := range plan.Refusals {
		refused = append(refused, c.Object.GetNamespace())
	}
	slices.Sort(refused)
	return plan, refused
}

func TestWhoMayUseAHostThatAnotherNamespaceHadFirst(t *testing.T) {
	for objects, want := range map[string]string{
		"a x.test /|b x.test /.*":                               "b",
		"a x.test /|a x.test /more|b y.test /":                  "",
		"a x.test /|b x.test /b share=*":                        "b",
		"a x.test / share=b|b x.test /b|c x.test /c":            "c",
		"a x.test / share=b|b x.test /b share=c|c x.test /c":    "c",
		"a x.test /|b x.test /b|a x.test /later share=c,b":      "",
		"a x.test / share=*|b x.test /b":                        "",
		"a y.test / share=b|a x.test /|b x.test /b":             "b",
		"a *.x.test /|b b.x.test /|c c.d.x.test /":              "b",
		"a a.x.test /|b *.x.test /|c *.test /":                  "b",
		"a *.x.test / share=b,c|b b.x.test /|c b.x.test /c":     "c",
		"a *.x.test / share=b|b b.x.test /|a *.x.test /more":    "",
		"a x.test / via=edge|b x.test /b via=edge":              "",
		"a x.test / via=edge|b x.test /b via=b|c x.test /c":     "bc",
		"a x.test /|b x.test /b via=a|c x.test /c via=edge":     "c",
		"a **.test / via=edge|b x.test / via=edge|c y.x.test /": "c",
	} {
		lines := strings.Split(objects, "|")
		plan, refused := planOf(Options{}, lines...)
		assert.Equal(t, want, strings.Join(refused, ""), objects)
		_, refused = planOf(Options{Ties: plan.Ties}, lines...)
		assert.Equal(t, want, strings.Join(refused, ""), "once it is recorded: %s", objects)
		_, refused = planOf(Options{Tying: Untied}, lines...)
		assert.Empty(t, refused, objects)
	}

	_, refused := planOf(Options{Tying: TiedOnGatewaysToo}, "a x.test / via=edge", "b x.test /b via=edge")
	assert.Equal(t, []string{"b"}, refused)
}

func TestARecordOutweighsAgeWhileItsNamespaceNamesTheHost(t *testing.T) {
	recorded := Options{Ties: map[string]string{"x.test": "b"}}
	_, refused := planOf(recorded, "a x.test /", "b x.test /b")
	assert.Equal(t, []string{"a"}, refused)
	plan, refused := planOf(recorded, "a x.test /", "b y.test /")
	assert.Empty(t, refused)
	assert.Equal(t, map[string]string{"x.test": "a", "y.test": "b"}, plan.Ties)
}
