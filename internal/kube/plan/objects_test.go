package plan_test

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/apis/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// listeners are the config's.
var listeners = []lb.Listener{{Name: "web", Bind: "80", Protocol: lb.HTTP}, {Name: "secure", Bind: "443", Protocol: lb.HTTPS}}

// options are those of the source that a case may set.
type options struct {
	NginxDefaults    bool           `json:"nginx_defaults"`
	TieHosts         *bool          `json:"tie_hosts"`
	GatewayAddresses []netip.Prefix `json:"gateway_addresses"`

	Passthrough        bool              `json:"passthrough"`
	NginxConfig        map[string]string `json:"nginx_config"`
	ExternalNames      bool              `json:"external_names"`
	DefaultCertificate string            `json:"default_certificate"`
}

func newObject(kind string) metav1.Object {
	return map[string]metav1.Object{
		"Service": &corev1.Service{}, "Secret": &corev1.Secret{}, "ConfigMap": &corev1.ConfigMap{}, "Namespace": &corev1.Namespace{},
		"Ingress": &networkingv1.Ingress{}, "IngressClass": &networkingv1.IngressClass{},
		"GatewayClass": &gatewayv1.GatewayClass{}, "Gateway": &gatewayv1.Gateway{}, "ListenerSet": &gatewayv1.ListenerSet{},
		"HTTPRoute": &gatewayv1.HTTPRoute{}, "GRPCRoute": &gatewayv1.GRPCRoute{}, "TLSRoute": &gatewayv1.TLSRoute{}, "TCPRoute": &gatewayv1.TCPRoute{},
		"BackendTLSPolicy": &gatewayv1.BackendTLSPolicy{}, "ReferenceGrant": &v1beta1.ReferenceGrant{},
	}[kind]
}

// pemMark is CERT(HOST) or KEY(HOST), which stand for the parts of a certificate.
var pemMark = regexp.MustCompile(`(CERT|KEY)\(([^)]*)\)`)

// readObjects does what an API server would, but for the defaults of a spec: it gives each object an age and a UID.
func readObjects(t *testing.T, text string) (objects []metav1.Object) {
	certificates := map[string]testbed.Cert{}
	text = pemMark.ReplaceAllStringFunc(text, func(mark string) string {
		parts := pemMark.FindStringSubmatch(mark)
		if _, made := certificates[parts[2]]; !made {
			certificates[parts[2]] = testbed.NewCert(t, parts[2], parts[2])
		}
		if parts[1] == "KEY" {
			return strconv.Quote(certificates[parts[2]].Key)
		}
		return strconv.Quote(certificates[parts[2]].Chain)
	})

	for i, document := range strings.Split(text, "\n---\n") {
		var head metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &head), document)
		o := newObject(head.Kind)
		require.NotNil(t, o, document)
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), o), document)
		if head.Kind != "Namespace" && !strings.HasSuffix(head.Kind, "Class") {
			o.SetNamespace(cmp.Or(o.GetNamespace(), "default"))
		}
		o.SetCreationTimestamp(metav1.Unix(int64(1_700_000_000+i), 0))
		o.SetUID(types.UID(head.Kind + "-" + keyOf(o)))
		if secret, ok := o.(*corev1.Secret); ok {
			secret.Data = map[string][]byte{}
			for key, value := range secret.StringData {
				secret.Data[key] = []byte(value)
			}
			ingress.TrimSecret(secret)
		}
		objects = append(objects, o)
	}
	return objects
}

func keyOf(o metav1.Object) string { return strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/") }

func all[T metav1.Object](objects []metav1.Object) (found []T) {
	for _, o := range objects {
		if typed, ok := o.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func keysOf(objects []metav1.Object) (keys []parts.Key) {
	for _, o := range objects {
		keys = append(keys, plan.KeyOf(o))
	}
	return keys
}

func inputOf(t *testing.T, objects []metav1.Object, optionsText string) plan.Input {
	const controller = "example.com/lbctl"
	var o options
	require.NoError(t, yaml.UnmarshalStrict([]byte(optionsText), &o))
	tying := ingress.Tied
	if o.TieHosts != nil {
		tying = map[bool]ingress.Tying{true: ingress.TiedOnGatewaysToo, false: ingress.Untied}[*o.TieHosts]
	}
	listeners := slices.Clone(listeners)
	if o.Passthrough {
		listeners = append(listeners, lb.Listener{Name: "tls", Bind: "8443", Protocol: lb.SNI})
	}
	byKey := map[parts.Key]metav1.Object{}
	gateways := gateway.Objects{
		Classes:      all[*gatewayv1.GatewayClass](objects),
		Gateways:     all[*gatewayv1.Gateway](objects),
		ListenerSets: all[*gatewayv1.ListenerSet](objects),
		Policies:     all[*gatewayv1.BackendTLSPolicy](objects),
		Grants:       all[*v1beta1.ReferenceGrant](objects),
	}
	for _, object := range objects {
		byKey[plan.KeyOf(object)] = object
		gateways.AddRoute(object)
	}
	return plan.Input{
		Find:      func(key parts.Key) metav1.Object { return byKey[key] },
		Classes:   all[*networkingv1.IngressClass](objects),
		Ingresses: func() []*networkingv1.Ingress { return all[*networkingv1.Ingress](objects) },
		Gateways:  func() gateway.Objects { return gateways },
		IngressOptions: ingress.Options{
			Class: "lbctl", Controller: controller, Listeners: listeners, Tying: tying,
			NginxDefaults: o.NginxDefaults, NginxConfig: o.NginxConfig, ExternalNames: o.ExternalNames,
			Operator: ingress.Operator{DefaultCertificate: o.DefaultCertificate},
		},
		GatewaySettings: gateway.Settings{Controller: controller, Pool: o.GatewayAddresses, Published: []string{"192.0.2.100"}, Listeners: listeners},
	}
}
