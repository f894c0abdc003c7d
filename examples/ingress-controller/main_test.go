package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestMain(m *testing.M) {
	testbed.Isolate()
	os.Exit(m.Run())
}

func TestSitesAreBalanced(t *testing.T) {
	k := testbed.StartKubernetes(t)
	k.Apply(t, testbed.Read(t, "crd.yaml"))
	testbed.Eventually(t, "the resource is served", func() bool { return strings.Contains(k.Do(t, "GET", "/apis", ""), "example.com/v1") })
	k.Apply(t, testbed.ServiceOf("default", "shop", "", testbed.Pod(t, "a")))
	k.Apply(t, `{apiVersion: example.com/v1, kind: Site, metadata: {namespace: default, name: bad}, spec: {host: "no good", service: shop}}
---
{apiVersion: example.com/v1, kind: Site, metadata: {namespace: default, name: shop}, spec: {host: shop.test, service: shop, sticky: true}}`)

	config := testbed.Complete(t, lb.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- run(ctx, k.AdminConfig, config) }()
	defer func() { cancel(); assert.NoError(t, <-stopped) }()

	front := testbed.Front{T: t, Address: config.Listeners[0].Bind}
	await := func(who string) {
		testbed.Eventually(t, who+" answers", func() bool { return front.Who("shop.test", "/") == who })
	}
	await("a")
	assert.Contains(t, front.Do(traffic.Request{Host: "shop.test"}).Header.Get("Set-Cookie"), "site=")
	k.Apply(t, testbed.ServiceOf("default", "shop", "", testbed.Pod(t, "b")))
	await("b")
	k.Do(t, "DELETE", "/apis/example.com/v1/namespaces/default/sites/shop", "")
	await("404")
}
