package lifecycle_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func patientShop(limit time.Duration, apps ...*testbed.App) lb.Service {
	shop := testbed.Shop(apps...)
	shop.Health = lb.Health{}
	shop.Timeouts.Unserved = &limit
	return shop
}

// begin sends some requests on the side, and returns once the current worker has them. The function gives their answers.
func begin(b *testbed.Balancer, calls ...testbed.Call) func() []traffic.Response {
	b.T.Helper()
	responses := make([]traffic.Response, len(calls))
	var group sync.WaitGroup
	for i, c := range calls {
		group.Go(func() { responses[i], _ = c.Try(b) })
	}
	awaitStreams(b, len(calls))
	return func() []traffic.Response {
		group.Wait()
		return responses
	}
}

func awaitStreams(b *testbed.Balancer, n int) {
	b.T.Helper()
	testbed.Eventually(b.T, "the requests have arrived", func() bool { return strings.Count(b.Ask("show sess"), " fe=lbctl:") >= n })
}

func TestRequestsWaitForTheNextEndpointThroughReloadsAndRestarts(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	shop := patientShop(time.Minute, a)
	shop.Routes = []lb.Route{{Path: "/v1", Rules: lb.Rules{StripPrefix: true}}, {Path: "/fixed", Rules: lb.Rules{Respond: &lb.Respond{Body: "fixed"}}}}
	listeners := testbed.Listening(lb.HTTP)
	listeners[0].TrustedProxies = []string{"127.0.0.20"}
	b := testbed.Run(t, lb.Config{Listeners: listeners, HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{shop}})
	b.Await(lb.Serving, "shop/a")

	b.Send(testbed.Event(lb.Hold, "a"))
	proxied := testbed.WithBody("POST x/v1/dump", 100_000)
	proxied.Source = "127.0.0.20"
	proxied.Header = append(proxied.Header, "X-Forwarded-For: 10.1.1.1", "X-Forwarded-Proto: https")
	answers := begin(b, proxied, testbed.Call{Line: "x/v1"})
	assert.Equal(t, "fixed", b.Reply("x/fixed"), "what needs no endpoint does not wait")
	result, err := b.Drain(testbed.Context(t), lb.Selector{Service: "shop", ID: "a"}, lb.DrainOptions{})
	require.NoError(t, err)
	assert.Equal(t, drain.Finished, result.Outcome)

	for range 3 {
		require.NoError(t, b.Reload(t.Context()))
	}
	testbed.Eventually(t, "only the worker that has their connections is left", func() bool {
		return b.Status().HAProxy.OldWorkers == 1 && usageOf(b, "shop").Waiting == 2
	})
	b.Stop()
	b = testbed.Run(t, b.Config)
	b.AwaitAudit()
	b.Send(testbed.Add(next))
	got := answers()
	assert.Regexp(t, `(?s)^POST /dump .*X-Forwarded-For: 10.1.1.1\r\nX-Forwarded-For: 127.0.0.20\r\nX-Forwarded-Host: x\r\nX-Forwarded-Port: 443\r\nX-Forwarded-Prefix: /v1\r\nX-Forwarded-Proto: https`, got[0].Body)
	assert.Equal(t, "b", got[1].Body)
	testbed.Eventually(t, "the stand-in has gone", func() bool { return !strings.Contains(b.Ask("show servers state"), " :wait ") })
}

func TestAWaitEndsByItselfAndIsOffByDefault(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	const limit = 2 * time.Second
	shop := patientShop(limit, a)
	shop.Retries = new(0) // so that only the wait takes time
	b := testbed.Run(t, lb.Config{
		HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{shop, testbed.Site(t, "plain", lb.Route{Host: "plain"})},
	})
	b.Await(lb.Serving, "shop/a")
	stopped := time.Now()
	b.Send(testbed.Event(lb.Stop, "a"), lb.Event{Type: lb.Stop, Service: "plain", ID: "plain"})
	b.Stop()
	assert.Equal(t, "503", b.Reply("x/"))
	assert.GreaterOrEqual(t, time.Since(stopped), limit-time.Millisecond)

	b = testbed.Run(t, b.Config)
	testbed.Eventually(t, "nothing is left to wait on", func() bool {
		entries := b.Ask("show map " + b.Config.StateDir + "/tables/values.map")
		return strings.HasSuffix(strings.TrimSpace(entries), "shop|wait 0") && !strings.Contains(b.Ask("show servers state"), " :wait ")
	})
	assert.Equal(t, []string{"503", "503"}, []string{b.Reply("x/"), b.Reply("plain/")})
}

func awaitStandIn(b *testbed.Balancer, n int) {
	b.T.Helper()
	testbed.Eventually(b.T, "so many wait at the stand-in", func() bool {
		return strings.Count(b.Ask("show sess"), " fe=lbctl::waiting") >= n
	})
}

func TestARefusedRequestWaitsThroughReloadsAndMeetsItsRulesOnce(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	shop := patientShop(time.Minute, a)
	shop.Routes = []lb.Route{{Path: "/v1", Rules: lb.Rules{StripPrefix: true, AddRequestHeaders: testbed.Pairs{"X-Once": "1"}}}}
	b := testbed.Serve(t, shop)
	b.Await(lb.Serving, "shop/a")
	a.Kill()
	answers := begin(b, testbed.WithBody("POST x/v1/v1/dump", 100_000), testbed.Call{Line: "x/v1"})
	b.Send(testbed.Event(lb.Stop, "a"))
	awaitStandIn(b, 2)
	for range 2 {
		require.NoError(t, b.Reload(t.Context()))
	}
	b.Send(testbed.Add(next))
	got := answers()
	assert.Regexp(t, `^POST /v1/dump `, got[0].Body)
	assert.Equal(t, 1, strings.Count(got[0].Body, "X-Once"))
	assert.Equal(t, 1, strings.Count(got[0].Body, "X-Forwarded-For"))
	assert.Equal(t, "b", got[1].Body)
	assert.Empty(t, b.Records(lb.KindRepaired))
}

func TestARequestAtTheStandInGets503WhenTheTimeIsUp(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{patientShop(3*time.Second, a)}})
	b.Await(lb.Serving, "shop/a")
	a.Kill()
	answers := begin(b, testbed.Call{Line: "x/"})
	b.Send(testbed.Event(lb.Stop, "a"))
	b.Stop()
	assert.Equal(t, http.StatusServiceUnavailable, answers()[0].Status)
}

func TestAnIDOfTheUsersOwnCannotNameAService(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	shop := patientShop(time.Minute, a)
	shop.Retries = new(60)
	listeners := testbed.Listening(lb.HTTP)
	listeners[0].Snippet = "unique-id-format %[req.hdr(x-id)]"
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{shop, testbed.Site(t, "private")}})
	b.Await(lb.Serving, "shop/a")
	a.Kill()
	answers := begin(b, testbed.Call{Line: "x/", Header: []string{"X-Id: private/plain"}})
	b.Send(testbed.Event(lb.Stop, "a"))
	testbed.Eventually(t, "it has tried the stand-in", func() bool { return strings.Contains(b.Ask("show sess"), "srv=:wait") })
	b.Send(testbed.Add(next))
	assert.Equal(t, "b", answers()[0].Body)
}

func TestRequestsInAQueueWaitToo(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	shop := patientShop(time.Minute, a)
	shop.MaxConn, shop.Timeouts.Queue = 1, time.Minute
	b := testbed.Serve(t, shop)
	b.Await(lb.Serving, "shop/a")
	held := b.HoldRequest(a)
	answers := begin(b, testbed.Call{Line: "x/"}, testbed.Call{Line: "x/"}, testbed.WithBody("POST x/", 10))
	testbed.Eventually(t, "they are queued", func() bool { return usageOf(b, "shop").Waiting == 3 })
	b.Send(testbed.Event(lb.Stop, "a"))
	awaitStandIn(b, 3)
	a.Release()
	assert.Equal(t, "a", <-held)
	b.Send(testbed.Add(next))
	for _, response := range answers() {
		assert.Equal(t, "b", response.Body)
	}
}

// behindLogin returns a balancer with one request at the forward_auth of "shop", until the login server is released.
func behindLogin(t *testing.T, a, login *testbed.App) (*testbed.Balancer, func() []traffic.Response) {
	shop := patientShop(time.Minute, a)
	shop.ForwardAuth = &lb.ForwardAuth{Service: "login", Path: "/hold"}
	verifier := lb.Service{Name: "login", Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{login.Endpoint()}}
	b := testbed.Serve(t, shop, verifier)
	b.Await(lb.Serving, "shop/a")
	answers := begin(b, testbed.Call{Line: "x/"})
	testbed.Eventually(t, "the login server is asked", func() bool { return login.Holding.Load() == 1 })
	return b, answers
}

func TestARequestAtForwardAuthWaitsToo(t *testing.T) {
	t.Parallel()
	apps := testbed.SomeApps(t, "a", "b", "login")
	b, answers := behindLogin(t, apps[0], apps[2])
	b.Send(testbed.Event(lb.Stop, "a"))
	apps[2].Release()
	awaitStandIn(b, 1)
	b.Send(testbed.Add(apps[1]))
	assert.Equal(t, "b", answers()[0].Body)
	assert.EqualValues(t, 1, apps[2].Served.Load(), "the login server is asked once")
}

func TestADrainWaitsForARequestAtForwardAuthInAnOldWorker(t *testing.T) {
	t.Parallel()
	apps := testbed.SomeApps(t, "a", "b", "login")
	b, answers := behindLogin(t, apps[0], apps[2])
	require.NoError(t, b.Reload(t.Context()))
	b.Send(testbed.Add(apps[1]))
	b.Await(lb.Serving, "shop/b")
	drained := b.BeginDrain("a", lb.DrainOptions{})
	apps[2].Release()
	assert.Equal(t, drain.Finished, (<-drained).Outcome)
	apps[0].Kill()
	assert.Equal(t, "a", answers()[0].Body)
}

func TestAClientThatHangsUpWhileItWaitsReachesNoEndpoint(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	b := testbed.Serve(t, patientShop(time.Minute, a))
	b.Await(lb.Serving, "shop/a")
	b.Send(testbed.Event(lb.Stop, "a"))
	gone := testbed.Dial(t, b.Address)
	_, err := io.WriteString(gone, testbed.WithBody("POST x/", 2).Head()+"xx")
	require.NoError(t, err)
	testbed.Eventually(t, "it waits", func() bool { return usageOf(b, "shop").Waiting == 1 })
	require.NoError(t, gone.Close())

	answers := begin(b, testbed.Call{Line: "x/"})
	b.Send(testbed.Add(next))
	assert.Equal(t, "b", answers()[0].Body)
	testbed.Eventually(t, "no request is left", func() bool { return !strings.Contains(b.Ask("show sess"), " fe=lbctl:") })
	assert.EqualValues(t, 1, next.Served.Load())
}

func TestConnectionsWaitToo(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	shop := patientShop(time.Minute, a)
	shop.Routes = []lb.Route{{Listener: "web"}}
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.TCP), Services: []lb.Service{shop}})
	b.Await(lb.Serving, "shop/a")
	b.Send(testbed.Event(lb.Stop, "a"))
	answers := begin(b, testbed.Call{Line: "x/"})
	b.Send(testbed.Add(next))
	assert.Equal(t, "b", answers()[0].Body)
}

func TestWaitingRequestsAreBounded(t *testing.T) {
	t.Parallel()
	a, next := testbed.TwoApps(t)
	const threads, each = 50, 2000 / 50
	listeners := testbed.Listening(lb.HTTP)
	b := testbed.Run(t, lb.Config{Listeners: listeners, Snippets: lb.Snippets{Global: fmt.Sprint("nbthread ", threads)}, Services: []lb.Service{patientShop(time.Minute, a)}})
	b.Await(lb.Serving, "shop/a")

	// The streams of one HTTP/2 connection share a thread, and so its part of the limit.
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	get := func() int {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+b.Address, nil)
		response, err := transport.RoundTrip(request)
		if !assert.NoError(t, err) {
			return 0
		}
		assert.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	require.Equal(t, 200, get())
	b.Send(testbed.Event(lb.Stop, "a"))
	statuses := make(chan int, 2*each)
	for range 2 * each {
		go func() { statuses <- get() }()
	}
	assert.Equal(t, 503, <-statuses)
	b.Send(testbed.Add(next))
	served := 0
	for range 2*each - 1 {
		if <-statuses == 200 {
			served++
		}
	}
	assert.GreaterOrEqual(t, served, each)
}

func TestASideOfASplitThatCannotServeGivesUpItsShare(t *testing.T) {
	t.Parallel()
	split := func(host string, shares ...lb.Share) lb.Route { return lb.Route{Host: host, Split: shares} }
	side := func(name string) lb.Share { return lb.Share{Service: name, Weight: 1} }
	waiting := testbed.Site(t, "waiting")
	waiting.Timeouts.Unserved = new(time.Minute)
	services := []lb.Service{testbed.Site(t, "blue"), waiting, {Name: "empty"}, {Name: "fixed", Rules: lb.Rules{Respond: &lb.Respond{Body: "fixed"}}},
		{Name: "front", Routes: []lb.Route{
			split("first", side("empty"), side("blue")), split("last", side("blue"), side("empty")),
			split("waits", side("waiting"), side("empty"), side("blue")), split("fixed", side("blue"), side("fixed")),
		}}}
	testbed.Throughout(t, services, func(b *testbed.Balancer, running bool) {
		if running {
			b.Send(lb.Event{Type: lb.Remove, Service: "waiting", ID: "waiting", Owner: "test"})
		}
		for _, host := range []string{"first", "last", "waits"} {
			assert.Equal(t, map[string]int{"blue": 40}, b.Spread(host, 40), host)
		}
		assert.Len(t, b.Spread("fixed", 40), 2)
	})
}

// The route is first found before the headers are changed, to know whether its request must wait.
func TestConditionsSeeTheForwardedHeadersThatLbctlSets(t *testing.T) {
	t.Parallel()
	by := func(scheme string) lb.Route { return lb.Route{Headers: map[string]string{"X-Forwarded-Proto": scheme}} }
	b := testbed.Serve(t, testbed.Site(t, "secure", by("https")), testbed.Site(t, "plain", by("http")))
	assert.Equal(t, "plain", b.Reply("x/"))
	assert.Equal(t, "plain", testbed.Call{Line: "x/", Header: []string{"X-Forwarded-Proto: https"}}.To(b).Body)
}

// The new worker loads files in which the endpoint still serves.
func TestRequestsWaitWhenTheLastEndpointLeavesDuringALoad(t *testing.T) {
	t.Parallel()
	for _, protocol := range []lb.Protocol{lb.HTTP, lb.TCP} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			a, next := testbed.TwoApps(t)
			gate := testbed.NewGate(t)
			service := patientShop(time.Minute, a)
			service.Retries = new(0)
			service.Routes[0].Listener = "web"
			b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Listeners: testbed.Listening(protocol), Snippets: lb.Snippets{Global: gate.Snippet}})
			b.Await(lb.Serving, "shop/a")

			revision := b.BeginLoad(gate)
			_, err := b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{})
			require.NoError(t, err)
			answers := begin(b, slices.Repeat([]testbed.Call{{Line: "x/"}}, 20)...)
			gate.Open()
			b.Live(revision, nil)
			b.Send(testbed.Add(next))
			for _, answer := range answers() {
				assert.Equal(t, "b", answer.Body)
			}
		})
	}
}
