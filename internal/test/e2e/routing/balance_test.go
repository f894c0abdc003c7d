package routing_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// requireAffinity checks that clients stay where they are through a reload, on a
// second balancer that learnt the endpoints in another order, and when another endpoint goes.
func requireAffinity(t *testing.T, service lb.Service, ask func(b *testbed.Balancer, client int) string) {
	apps := testbed.SomeApps(t, "a", "b", "c", "d")
	one, two := testbed.Serve(t, service), testbed.Serve(t, service)
	for i := range apps {
		one.Send(testbed.Add(apps[i]))
		two.Send(testbed.Add(apps[len(apps)-1-i]))
	}
	require.Zero(t, one.Status().HAProxy.Reloads)
	survey := func(b *testbed.Balancer) (answers []string) {
		for client := range 60 {
			answers = append(answers, ask(b, client))
		}
		return answers
	}
	before := survey(one)
	require.Equal(t, []string{"a", "b", "c", "d"}, slices.Compact(slices.Sorted(slices.Values(before))))
	assert.Equal(t, before, survey(two))
	two.ForceReload("a")
	assert.Equal(t, before, survey(two))

	one.Send(testbed.Event(lb.Remove, "b"))
	for client, now := range survey(one) {
		assert.Equal(t, before[client] == "b", now != before[client], "only its clients move")
	}
}

func TestConsistentHashing(t *testing.T) {
	t.Parallel()
	for _, balance := range []lb.Balance{lb.HashSource, lb.HashURI, lb.HashHeader} {
		t.Run(string(balance), func(t *testing.T) {
			t.Parallel()
			service := testbed.Shop()
			service.Balance = balance
			if balance == lb.HashHeader {
				service.HashHeader = "X-User"
			}
			requireAffinity(t, service, func(b *testbed.Balancer, client int) string {
				part := func(of lb.Balance) int { return map[bool]int{true: client}[of == balance] }
				request := traffic.Request{Path: fmt.Sprint("/p", part(lb.HashURI)), Header: []string{fmt.Sprint("X-User: u", part(lb.HashHeader))}}
				response, err := testbed.From(t, fmt.Sprint("127.0.1.", 1+part(lb.HashSource)), b.Address, request, "")
				require.NoError(t, err)
				return response.Body
			})
		})
	}
}

func TestStickyCookies(t *testing.T) {
	t.Parallel()
	service := testbed.Shop()
	jar := map[int]string{}
	service.Sticky = lb.Sticky{Cookie: "shop", Secret: "shared"}
	requireAffinity(t, service, func(b *testbed.Balancer, client int) string {
		if jar[client] == "" {
			jar[client], _, _ = strings.Cut(b.Do(traffic.Request{}).Header.Get("Set-Cookie"), ";")
			require.Regexp(t, `^shop=[0-9a-f]{16}$`, jar[client])
		}
		return b.Do(traffic.Request{Header: []string{"Cookie: " + jar[client]}}).Body
	})
}

func TestStickyCookiesSurviveRestartsOfEverything(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.CheckedShop(a, other)
	service.Sticky.Cookie = "shop"
	b := testbed.Serve(t, service)
	b.Await(lb.Serving, "shop/a", "shop/b")
	first := b.Do(traffic.Request{})
	cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
	b.Config.Readd = lb.ReaddRuntime
	b.Stop()
	b = testbed.Run(t, b.Config)
	b.Send(testbed.Event(lb.Stop, first.Body), testbed.Event(lb.Start, first.Body))
	b.Await(lb.Serving, "shop/a", "shop/b")
	for range 4 {
		assert.Equal(t, first.Body, b.Do(traffic.Request{Header: []string{"Cookie: " + cookie}}).Body)
	}
}

func TestLeastConnAndMaxConn(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.Balance = lb.LeastConn
	service.MaxConn = 1
	service.Timeouts.Queue = 50 * time.Millisecond
	b := testbed.Serve(t, service)
	b.HoldRequest(a)
	assert.Equal(t, "503", b.Who("", "/"), "it waited in the queue")
	service.MaxConn = 0
	b.Config.Services = []lb.Service{service}
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	for range 8 { // HAProxy may still count a request that it has answered, which would tie with one
		go b.Who("", "/hold")
	}
	testbed.Eventually(t, "it is busy", func() bool { return a.Holding.Load() == 9 })
	b.Send(testbed.Add(other))
	assert.Equal(t, []string{"b"}, b.Answering())
}

func TestBackupsAndSlowStart(t *testing.T) {
	t.Parallel()
	a, spare := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.SlowStart = time.Hour
	service.Snippet = "description loaded" // so that its first endpoint has no slow start
	b := testbed.Serve(t)
	b.Put("team", service)
	service.Endpoints = append(service.Endpoints, lb.Endpoint{ID: "b", Address: spare.Address, Backup: true})
	b.Put("team", service)
	assert.Equal(t, []string{"a"}, b.Answering())
	b.Send(testbed.Add(testbed.StartApp(t, "slow")))
	assert.Less(t, b.Spread("", 100)["slow"], 10)

	b.Send(testbed.Event(lb.Stop, "a"), testbed.Event(lb.Remove, "slow"))
	assert.Equal(t, []string{"b"}, b.Answering())
	assert.Equal(t, 1, b.Status().HAProxy.Reloads)

	service.Endpoints[1].Backup = false
	b.Put("team", service)
	b.Send(testbed.Add(testbed.StartApp(t, "c")))
	assert.Equal(t, []string{"b", "c"}, b.Answering())
}

func TestAWebSocketOutlivesTheOrdinaryTimeouts(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	service := testbed.Shop(a)
	listeners := testbed.Listening(lb.HTTP)
	service.Timeouts.Response = 300 * time.Millisecond
	listeners[0].ClientTimeout = 300 * time.Millisecond
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Listeners: listeners})
	tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	for range 2 {
		assert.Equal(t, "504", b.Who("", "/hold"))
	}
	assert.True(t, tunnel.Alive())
}

func TestOnlyIdempotentRequestsAreReplayed(t *testing.T) {
	t.Parallel()
	for replay, want := range map[lb.Replay][2]bool{"": {true, false}, lb.ReplayAll: {true, true}, lb.ReplayNone: {false, false}} {
		service := testbed.Shop(testbed.StartApp(t, "good"))
		crash := testbed.ServeHTTP(t, "crash", nil, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		service.Replay = replay
		service.Endpoints = append(service.Endpoints, crash)
		service.Snippet = "option http-server-close"
		b := testbed.Serve(t, service)
		for i, body := range []string{"", "order"} {
			failed := 0
			for range 6 {
				if b.Do(traffic.Request{Body: body}).Status != http.StatusOK {
					failed++
				}
			}
			assert.Equal(t, want[i], failed == 0, "replay %q, body %q", replay, body)
		}

		b.Send(testbed.Event(lb.Stop, "crash"), lb.Event{Type: lb.Add, Service: "shop", ID: "refuses", Address: testbed.Address()})
		for range 4 {
			assert.Equal(t, "good", b.Do(traffic.Request{Body: "order"}).Body, "a failed connection is always tried elsewhere")
		}
	}
}

func TestEveryHealthCheckSetting(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	var mode atomic.Value
	mode.Store("pass")
	probe := testbed.ServeHTTP(t, "probe", nil, func(w http.ResponseWriter, r *http.Request) {
		if mode.Load() == "slow" {
			<-r.Context().Done()
		}
		if r.Method == http.MethodOptions && r.Host == "probe.test" && r.RequestURI == "/up?a=%20$b" && mode.Load() != "status" {
			w.WriteHeader(http.StatusTeapot)
		}
		if mode.Load() != "body" {
			_, _ = io.WriteString(w, "all "+testbed.Awkward)
		}
	})
	ip, digits, _ := net.SplitHostPort(probe.Address)
	port, _ := strconv.Atoi(digits)
	a.Kill()
	a.Address = ip + ":0"
	a.Start()
	service := testbed.Shop()
	service.Health = lb.Health{
		Path: "/up?a=%20$b", Method: "options", Host: "probe.test", Status: "204, 410-420", Body: testbed.Awkward, Port: port,
		Interval: 20 * time.Millisecond, Timeout: 200 * time.Millisecond, Rise: 2, Fall: 3,
	}
	b := testbed.Serve(t, service)
	b.Send(testbed.Add(a))
	for _, fault := range []string{"status", "body", "slow"} {
		b.AwaitAnswering("a")
		mode.Store(fault)
		b.AwaitAnswering("503")
		mode.Store("pass")
	}
}
