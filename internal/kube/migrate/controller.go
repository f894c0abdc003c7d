package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
	// class is "" if it is not known.
	class               string
	configMap, tcp, udp string
	defaultCertificate  string
	takesUnclassed      bool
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
			if isOne && cmp.Or(in.ConfigMap, c.configMap) == c.configMap && !slices.Contains(found, c) {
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
		c := controller{configMap: name}
		namespace, _, _ := strings.Cut(name, "/")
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
		class:              cmp.Or(flags["--ingress-class"], "nginx"),
		configMap:          flags["--configmap"],
		tcp:                flags["--tcp-services-configmap"],
		udp:                flags["--udp-services-configmap"],
		defaultCertificate: flags["--default-ssl-certificate"],
		takesUnclassed:     flags["--watch-ingress-without-class"] == "true",
	}, flags["/nginx-ingress-controller"] != ""
}
