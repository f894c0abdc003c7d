package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file finds ingress-nginx among the objects.

const nameLabel = "app.kubernetes.io/name"

// A workload is a Deployment or a DaemonSet.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ Template corev1.PodTemplateSpec }
}

// A controller is an install of ingress-nginx. Its objects go by "namespace/name", and each may be "".
type controller struct {
	configMap, tcp, udp string
	// flags and pods, which has its pods' labels, are nil if only its ConfigMap was found.
	flags, pods map[string]string
	namespace   string
}

// serves reports whether a class, which is "" for the Ingresses that name none, may be its.
func (in *Input) serves(c controller, class string) bool {
	if class == "" && c.flags["--watch-ingress-without-class"] == "true" {
		return true
	}
	class = cmp.Or(class, in.defaultClass())
	if known := in.classes[class]; known != nil && c.flags != nil {
		return known.Spec.Controller == cmp.Or(c.flags["--controller-class"], "k8s.io/ingress-nginx")
	}
	return c.flags == nil || class == "" || class == cmp.Or(c.flags["--ingress-class"], "nginx")
}

// classOf returns the name of a class that a controller serves.
func (in *Input) classOf(c controller) string {
	for _, name := range append([]string{in.defaultClass()}, slices.Sorted(maps.Keys(in.classes))...) {
		if name != "" && c.flags != nil && in.serves(c, name) {
			return name
		}
	}
	return cmp.Or(c.flags["--ingress-class"], in.defaultClass(), "nginx")
}

func (in *Input) defaultClass() string {
	for _, name := range slices.Sorted(maps.Keys(in.classes)) {
		if in.classes[name].Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			return name
		}
	}
	return ""
}

var (
	usualConfigMap = regexp.MustCompile(`(ingress-nginx|nginx-ingress)[^/]*-controller$|/nginx-configuration$`)
	usualTCP       = regexp.MustCompile(`(ingress-nginx|nginx-ingress)[^/]*-tcp$|/tcp-services$`)
	usualUDP       = regexp.MustCompile(`(ingress-nginx|nginx-ingress)[^/]*-udp$|/udp-services$`)
)

// controllers goes by the flags of each that is among the objects, or else by the usual names of its ConfigMaps.
func (in *Input) controllers() (found []controller) {
	for _, w := range in.workloads {
		for _, container := range w.Spec.Template.Spec.Containers {
			c, isOne := controllerIn(slices.Concat(container.Command, container.Args), w.Namespace)
			isKnown := slices.ContainsFunc(found, func(other controller) bool { return maps.Equal(other.flags, c.flags) })
			if isOne && cmp.Or(in.ConfigMap, c.configMap) == c.configMap && !isKnown {
				c.pods = w.Spec.Template.Labels
				found = append(found, c)
			}
		}
	}
	if len(found) > 0 {
		return found
	}
	keys := slices.Sorted(maps.Keys(in.configMaps))
	names := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !usualConfigMap.MatchString(key) })
	if in.ConfigMap != "" {
		names = []string{in.ConfigMap}
	}
	for _, name := range names {
		namespace, _, _ := strings.Cut(name, "/")
		c := controller{configMap: name, namespace: namespace}
		for _, key := range keys {
			switch {
			case !strings.HasPrefix(key, namespace+"/"):
			case usualTCP.MatchString(key):
				c.tcp = key
			case usualUDP.MatchString(key):
				c.udp = key
			}
		}
		found = append(found, c)
	}
	return found
}

func controllerIn(words []string, namespace string) (controller, bool) {
	flags := map[string]string{}
	for i, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		if !hasValue && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			value = words[i+1]
		}
		flags[name] = cmp.Or(strings.ReplaceAll(value, "$(POD_NAMESPACE)", namespace), "true")
	}
	return controller{
		configMap: flags["--configmap"],
		tcp:       flags["--tcp-services-configmap"],
		udp:       flags["--udp-services-configmap"],
		flags:     flags,
		namespace: namespace,
	}, flags["/nginx-ingress-controller"] != ""
}
