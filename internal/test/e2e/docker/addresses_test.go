package docker_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/docker"
)

// This file is about addresses that change hands while the engine cannot be asked.

const (
	publicSite  = "--restart always -l lbctl.service=public -l lbctl.host=public.test -l lbctl.timeouts.unserved=1m"
	privateSite = "--restart always -l lbctl.service=private -l lbctl.host=private.test -l lbctl.allow=192.0.2.1"
)

// A blinkered client hears nothing of the engine while it is told to.
type blinkered struct {
	client.APIClient
	blind atomic.Bool
	// cut ends the present stream of events.
	cut atomic.Pointer[context.CancelFunc]
}

func (c *blinkered) Events(ctx context.Context, o client.EventsListOptions) client.EventsResult {
	ctx, cancel := context.WithCancel(ctx)
	c.cut.Store(&cancel)
	if c.blind.Load() {
		cancel()
	}
	return c.APIClient.Events(ctx, o)
}

func (c *blinkered) ContainerList(ctx context.Context, o client.ContainerListOptions) (client.ContainerListResult, error) {
	if c.blind.Load() {
		return client.ContainerListResult{}, errors.New("the engine is starting")
	}
	return c.APIClient.ContainerList(ctx, o)
}

func twoSites(t *testing.T) (*testbed.Docker, *blinkered, *testbed.Balancer) {
	d := engine(t)
	d.Web("public", publicSite)
	d.Web("private", privateSite)
	c := &blinkered{APIClient: newFaulty(t, d)}
	b := follow(t, d, docker.Options{Client: c})
	b.Await(lb.Serving, "public/public", "private/private")
	return d, c, b
}

// requireNoMixUp starts the containers at each other's addresses, and sends requests before the engine can be heard again.
func requireNoMixUp(b *testbed.Balancer, d *testbed.Docker, c *blinkered) {
	t, address := b.T, b.Endpoint("public/public").Address
	d.Do("start", "private")
	d.Do("start", "public")
	testbed.Front{T: t, Address: address}.AwaitAnswering("private")

	answers := make(chan string, 10)
	for range cap(answers) {
		go func() { answers <- b.Who("public.test", "/") }()
	}
	testbed.Eventually(t, "the requests have arrived", func() bool {
		return len(answers) > 0 || strings.Count(b.Ask("show sess"), " fe=lbctl:") >= cap(answers)
	})
	c.blind.Store(false)
	for range cap(answers) {
		assert.Equal(t, "public", <-answers)
	}
	assert.Equal(t, "403", b.Who("private.test", "/"))
}

func TestAfterARebootRequestsWaitUntilTheEngineHasConfirmedAnAddress(t *testing.T) {
	d, c, b := twoSites(t)
	b.Stop()
	d.Do("kill", "public", "private")
	c.blind.Store(true)
	requireNoMixUp(testbed.Run(t, b.Config), d, c)
}

func TestAnOutageDropsNothingButAnAddressThatIsGivenUpInItIsNotUsedAgain(t *testing.T) {
	d, c, b := twoSites(t)
	c.blind.Store(true)
	(*c.cut.Load())()
	b.AwaitProblem(lb.ProblemSourceFailing)
	assert.Equal(t, map[string]int{"public": 200}, b.Spread("public.test", 200))

	d.Do("kill", "public", "private")
	testbed.Eventually(t, "it is doubted", func() bool { return strings.Contains(b.Endpoint("public/public").Reason, "confirm") })
	requireNoMixUp(b, d, c)
}

func TestARestartOfLbctlInAnOutageDropsNothing(t *testing.T) {
	d := engine(t)
	d.Web("w1", shop)
	c := &blinkered{APIClient: newFaulty(t, d)}
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}, Sources: []lb.Source{docker.New("local", docker.Options{Client: c})}})
	b.AwaitAnswering("w1")
	defer b.Load()()
	b.Stop()
	c.blind.Store(true)
	b = testbed.Run(t, b.Config)
	b.AwaitProblem(lb.ProblemSourceFailing)
	assert.Equal(t, []string{"w1"}, b.Answering())
	assert.Equal(t, lb.Serving, b.Endpoint("shop/w1").State)
}
