package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/set"
)

// Input is the objects to judge.
type Input struct {
	// Namespace is for the objects that name none.
	Namespace string
	// ConfigMap, if set, is the "namespace/name" of ingress-nginx's.
	ConfigMap string

	// The maps are by "namespace/name".
	ingresses  map[string]*networkingv1.Ingress
	secrets    map[string]*corev1.Secret
	configMaps map[string]*corev1.ConfigMap
	classes    map[string]*networkingv1.IngressClass
	services   []*corev1.Service
	workloads  []*workload
	// repeated holds the Ingresses that were given in several versions.
	repeated set.Set[string]
	// partial says that a Service or Secret that is not here may exist all the same.
	partial bool
}

// Read adds the objects of some manifests, in YAML or JSON, with lists as kubectl prints them. Other kinds are passed over.
func (in *Input) Read(text string) error {
	in.partial = true
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for n := 1; ; n++ {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && len(document) > 0 {
			err = in.add(document, "")
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", n, err)
		}
	}
}

// add takes the kind for an object that gives none, as in a list from the API server.
func (in *Input) add(document json.RawMessage, kind string) error {
	var head struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	if json.Unmarshal(document, &head) != nil {
		return nil //nolint:nilerr // it is no object, as a list of patches is not
	}
	kind = cmp.Or(head.Kind, kind)
	for _, item := range head.Items {
		if err := in.add(item, strings.TrimSuffix(kind, "List")); err != nil {
			return err
		}
	}
	switch {
	case kind == "Ingress" && strings.HasSuffix(head.APIVersion, "beta1"):
		return fmt.Errorf("an Ingress has the version %s, which Kubernetes no longer serves: convert it", head.APIVersion)
	case kind == "Ingress":
		return decode(in, document, in.addIngress)
	case kind == "Service" && !strings.Contains(head.APIVersion, "/"):
		return decode(in, document, func(s *corev1.Service) { in.services = append(in.services, s) })
	case kind == "Secret":
		return decode(in, document, in.addSecret)
	case kind == "IngressClass":
		return decode(in, document, in.addClass)
	case kind == "ConfigMap":
		_ = decode(in, document, in.addConfigMap) // one that Kubernetes would not take is not in force
		return nil
	case kind == "Deployment" || kind == "DaemonSet":
		_ = decode(in, document, func(w *workload) { in.workloads = append(in.workloads, w) })
		return nil
	default:
		return nil
	}
}

func decode[T any, P interface {
	*T
	metav1.Object
}](in *Input, document json.RawMessage, keep func(P)) error {
	object := P(new(T))
	if err := json.Unmarshal(document, object); err != nil {
		return err
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), in.Namespace, metav1.NamespaceDefault))
	keep(object)
	return nil
}

// addIngress replaces one of the same name, as applying it would.
func (in *Input) addIngress(i *networkingv1.Ingress) {
	key := i.Namespace + "/" + i.Name
	if in.ingresses == nil {
		in.ingresses = map[string]*networkingv1.Ingress{}
	}
	if earlier := in.ingresses[key]; earlier != nil && !reflect.DeepEqual(earlier, i) {
		in.repeated.Add(key)
	}
	in.ingresses[key] = i
}

func (in *Input) addClass(c *networkingv1.IngressClass) {
	if in.classes == nil {
		in.classes = map[string]*networkingv1.IngressClass{}
	}
	in.classes[c.Name] = c
}

func (in *Input) addConfigMap(c *corev1.ConfigMap) {
	if in.configMaps == nil {
		in.configMaps = map[string]*corev1.ConfigMap{}
	}
	in.configMaps[c.Namespace+"/"+c.Name] = c
}

func (in *Input) addSecret(s *corev1.Secret) {
	if s.Data == nil {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	ingress.TrimSecret(s)
	if in.secrets == nil {
		in.secrets = map[string]*corev1.Secret{}
	}
	in.secrets[s.Namespace+"/"+s.Name] = s
}

// Keep drops the Ingresses of every class but one. Those that name none stay if the controller of that class has them.
func (in *Input) Keep(class string) {
	takesBoth := func(c controller) bool {
		return c.flags["--watch-ingress-without-class"] == "true" && in.serves(c, class)
	}
	keepsUnclassed := in.defaultClass() == class || slices.ContainsFunc(in.controllers(), takesBoth)
	maps.DeleteFunc(in.ingresses, func(_ string, i *networkingv1.Ingress) bool {
		return ingress.ClassOf(i) != class && (ingress.ClassOf(i) != "" || !keepsUnclassed)
	})
}

// IsEmpty reports whether there is no Ingress to judge.
func (in *Input) IsEmpty() bool { return len(in.ingresses) == 0 }
