package migrate

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/ingress"
)

// Fetch adds the objects of a cluster: those of in.Namespace, if that is set, and ingress-nginx's own.
// It does without any kind that it may not read, but for Ingresses and Services.
func (in *Input) Fetch(ctx context.Context, kubeconfig, contextName string) error {
	c, err := api.Connect(nil, kubeconfig, contextName)
	if err != nil {
		return err
	}
	defer c.Close()
	for _, r := range []*rest.Request{c.Networking.Get().Resource("ingresses"), c.Core.Get().Resource("services")} {
		if err := in.fetch(ctx, r.Namespace(in.Namespace)); err != nil {
			return err
		}
	}
	err = in.fetch(ctx, c.Core.Get().Namespace(in.Namespace).Resource("secrets").Param("fieldSelector", ingress.SecretFields))
	if in.partial = apierrors.IsForbidden(err); err != nil && !in.partial {
		return err
	}

	if in.Namespace != "" { // an ExternalName may lead to any namespace, and ingress-nginx's own Service is in another
		if err := unlessHidden(in.fetch(ctx, c.Core.Get().Resource("services"))); err != nil {
			return err
		}
	}
	if err := unlessHidden(in.fetch(ctx, c.Networking.Get().Resource("ingressclasses"))); err != nil {
		return err
	}
	for _, path := range []string{"/apis/apps/v1/deployments", "/apis/apps/v1/daemonsets", "/api/v1/configmaps"} {
		r := c.Core.Get().AbsPath(path).Param("labelSelector", nameLabel+" in (ingress-nginx, rke2-ingress-nginx)")
		if err := unlessHidden(in.fetch(ctx, r)); err != nil {
			return err
		}
	}
	if len(in.controllers()) == 0 { // an install by hand may have no labels
		if err := unlessHidden(in.fetch(ctx, c.Core.Get().Namespace("ingress-nginx").Resource("configmaps"))); err != nil {
			return err
		}
	}
	for _, controller := range in.controllers() {
		for _, key := range []string{controller.configMap, controller.tcp, controller.udp} {
			namespace, name, _ := strings.Cut(key, "/")
			if name == "" || in.configMaps[key] != nil {
				continue
			}
			r := c.Core.Get().Namespace(namespace).Resource("configmaps").Name(name)
			if err := unlessHidden(in.fetch(ctx, r)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *Input) fetch(ctx context.Context, r *rest.Request) error {
	result := r.SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return fmt.Errorf("read %s: %w", r.URL().Path, err)
	}
	text, _ := result.Raw() // its error is the one above
	return in.add(text, "")
}

func unlessHidden(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
