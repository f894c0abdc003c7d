package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/wake"
)

// surveyInterval is how often the kinds that could not be had are asked for again.
const surveyInterval = 5 * time.Second

var errOfferChanged = errors.New("the cluster has other kinds of object than it had")

// kinds has the kinds of object that the source can follow. It needs the first row, and does without any of the rest.
type kinds struct {
	slices, services, secrets, ingresses, ingressClasses api.Resource

	leases, pods                                                     api.Resource
	gatewayClasses, gateways, httpRoutes, namespaces, configMaps     api.Resource
	grpcRoutes, tlsRoutes, tcpRoutes, listenerSets, policies, grants api.Resource

	wantsPods bool
}

func newKinds(c api.Clients, o Options) kinds {
	watched := func(client rest.Interface, name string) api.Resource {
		return api.Resource{Client: client, Name: name, Namespaces: o.Namespaces}
	}
	k := kinds{
		slices:         watched(c.Discovery, "endpointslices"),
		services:       watched(c.Core, "services"),
		secrets:        watched(c.Core, "secrets"),
		ingresses:      watched(c.Networking, "ingresses"),
		ingressClasses: api.Resource{Client: c.Networking, Name: "ingressclasses"},
		pods:           watched(c.Core, "pods"),
		gatewayClasses: api.Resource{Client: c.Gateway, Name: "gatewayclasses"},
		gateways:       watched(c.Gateway, "gateways"),
		httpRoutes:     watched(c.Gateway, "httproutes"),
		namespaces:     api.Resource{Client: c.Core, Name: "namespaces"},
		configMaps:     watched(c.Core, "configmaps"),
		grpcRoutes:     watched(c.Gateway, "grpcroutes"),
		tlsRoutes:      watched(c.Gateway, "tlsroutes"),
		tcpRoutes:      watched(c.Gateway, "tcproutes"),
		listenerSets:   watched(c.Gateway, "listenersets"),
		policies:       watched(c.Gateway, "backendtlspolicies"),
		grants:         watched(c.GatewayBeta, "referencegrants"),
		wantsPods:      o.ReadinessGate,
	}
	k.secrets.Fields = ingress.SecretFields

	// Replicas are the processes that serve the same objects.
	served := fmt.Sprint(o.IngressClass, " ", o.Controller, slices.Sorted(slices.Values(o.Namespaces)))
	ownNamespace, _, _ := strings.Cut(o.PublishService, "/")
	k.leases = api.Resource{
		Client:     c.Coordination,
		Name:       "leases",
		Namespaces: []string{cmp.Or(o.LeaseNamespace, ownNamespace, c.Namespace)},
		Labels:     fmt.Sprintf("%s=%.8x", groupLabel, sha256.Sum256([]byte(served))),
	}
	return k
}

func (k kinds) ofGatewayAPI() []api.Resource {
	return []api.Resource{
		k.gateways, k.httpRoutes, k.namespaces, k.configMaps,
		k.grpcRoutes, k.tlsRoutes, k.tcpRoutes, k.listenerSets, k.policies, k.grants,
	}
}

// An offer says how far a cluster lets each optional kind be had, by its name.
type offer map[string]access

type access int

const (
	absent access = iota
	forbidden
	allowed
)

func (o offer) has(resources ...api.Resource) bool {
	return !slices.ContainsFunc(resources, func(r api.Resource) bool { return o[r.Name] != allowed })
}

// survey asks for each optional kind.
func (k kinds) survey(ctx context.Context) (offer, error) { return k.resurvey(ctx, offer{}) }

// resurvey asks only for those that were lacking. The loss of another ends its watch.
func (k kinds) resurvey(ctx context.Context, last offer) (offer, error) {
	o := maps.Clone(last)
	var failure error
	ask := func(resources ...api.Resource) {
		for _, r := range resources {
			if o.has(r) || failure != nil {
				continue
			}
			switch err := r.Probe(ctx); {
			case err == nil:
				o[r.Name] = allowed
			case apierrors.IsNotFound(err):
				o[r.Name] = absent
			case apierrors.IsForbidden(err):
				o[r.Name] = forbidden
			default:
				failure = err
			}
		}
	}
	ask(k.leases, k.gatewayClasses)
	if k.wantsPods {
		ask(k.pods)
	}
	if o.has(k.gatewayClasses) {
		ask(k.ofGatewayAPI()...)
	}
	return o, failure
}

// awaitChange returns once a kind that was lacking can be had, or ctx ends. All caches are then filled
// anew, so that no plan is made from a part, such as routes without their policies.
func (k kinds) awaitChange(ctx context.Context, last offer) error {
	for wake.Pause(ctx, surveyInterval) {
		if now, err := k.resurvey(ctx, last); err == nil && !maps.Equal(now, last) {
			return errOfferChanged
		}
	}
	return nil
}

// gatewayFault says why Gateways cannot be served in a cluster that has them.
// A kind that is hidden from us may have objects that ask for more care, so that stops it all.
func (k kinds) gatewayFault(o offer) error {
	for _, r := range k.ofGatewayAPI() {
		if o[r.Name] == forbidden {
			return fmt.Errorf("no Gateway is served, since lbctl may not list %s", r.Name)
		}
	}
	return nil
}
