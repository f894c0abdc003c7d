package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/lb"
)

// eventInterval is the time between Events about one finding. They expire after an hour.
const eventInterval = 30 * time.Minute

// eventReasons has the verdicts that call for an Event.
var eventReasons = map[finding.Verdict]string{
	finding.Refused: "Rejected", finding.Breaks: "Ignored", finding.Ignored: "Ignored", finding.Doubtful: "Doubtful",
}

// tellIngresses gives those of some Ingresses that are ours a status, and their Events.
func (w *writer) tellIngresses(
	ctx context.Context, c *cluster, ingresses []*networkingv1.Ingress, problems []lb.Problem,
) (err error) {
	status := statusWith(c.published())
	rejected := map[string][]finding.Finding{}
	for _, p := range problems {
		f := finding.Finding{Subject: p.Subject, Verdict: finding.Refused, Detail: p.Message}
		rejected[p.Subject] = append(rejected[p.Subject], f)
	}
	for _, now := range ingresses {
		result, isOurs := w.ingresses[now.UID]
		if isOurs {
			err = cmp.Or(err, w.warnOfAll(ctx, result, rejected))
		}
		switch {
		case !c.mayPublishTo(now):
		case isOurs && len(status.LoadBalancer.Ingress) > 0:
			err = cmp.Or(err, w.publish(ctx, now, status))
		case !isOurs && len(now.ManagedFields) > 0: // it has left our class, and the address is still ours
			err = cmp.Or(err, w.publish(ctx, now, networkingv1.IngressStatus{}))
		}
	}
	return err
}

// mayPublishTo is false, unless the options say otherwise, while the controller that an Ingress's class names has its status.
func (c *cluster) mayPublishTo(i *networkingv1.Ingress) bool {
	if c.options.IngressStatus != nil {
		return *c.options.IngressStatus
	}
	class := c.classes.Get(cmp.Or(ingress.ClassOf(i), c.options.IngressClass))
	isAnothers := class != nil && class.Spec.Controller != c.options.Controller
	return !isAnothers || len(i.Status.LoadBalancer.Ingress) == 0 || len(i.ManagedFields) > 0
}

// warnOfAll makes the Events for an Ingress's findings, and for those of the services that it leads to.
func (w *writer) warnOfAll(ctx context.Context, r *ingress.Result, rejected map[string][]finding.Finding) (err error) {
	findings := slices.Clone(r.Findings)
	for _, service := range r.Services {
		findings = append(findings, rejected[service]...)
	}
	for _, f := range findings {
		if reason := eventReasons[f.Verdict]; reason != "" {
			warn := func() error { return w.warn(ctx, r.Ingress, reason, f.String()) }
			err = cmp.Or(err, w.once(fmt.Sprint(r.UID, f), eventInterval, warn))
		}
	}
	return err
}

func statusWith(addresses []string) (status networkingv1.IngressStatus) {
	for _, name := range addresses {
		address := networkingv1.IngressLoadBalancerIngress{Hostname: name}
		if net.ParseIP(name) != nil {
			address = networkingv1.IngressLoadBalancerIngress{IP: name}
		}
		status.LoadBalancer.Ingress = append(status.LoadBalancer.Ingress, address)
	}
	return status
}

// publish writes an Ingress's status, unless it has that already.
func (w *writer) publish(ctx context.Context, i *networkingv1.Ingress, status networkingv1.IngressStatus) error {
	if equality.Semantic.DeepEqual(i.Status, status) {
		return nil
	}
	text, _ := json.Marshal(status) // the API's types always encode
	put := func() error { return w.putStatus(ctx, w.clients.Networking, "ingresses", i, text) }
	return w.once(fmt.Sprint(i.UID, i.Generation, string(text)), statusInterval, put)
}

// warn names the Event by what it says, so that replicas and restarts make one between them.
func (w *writer) warn(ctx context.Context, i *networkingv1.Ingress, reason, message string) error {
	now := metav1.Now()
	digest := sha256.Sum256([]byte(string(i.UID) + message))
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("lbctl.%.10x", digest)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: networkingv1.SchemeGroupVersion.String(),
			Kind:       "Ingress",
			Namespace:  i.Namespace,
			Name:       i.Name,
			UID:        i.UID,
		},
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        fmt.Sprintf("%.1000s", message),
		Source:         corev1.EventSource{Component: "lbctl/" + w.name},
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	}
	return w.clients.Core.Post().Timeout(writeTimeout).Namespace(i.Namespace).Resource("events").Body(event).Do(ctx).Error()
}
