package traffic_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// awaitTimed waits until the service "shop" has had so many requests timed, and returns its usage.
func awaitTimed(b *testbed.Balancer, n uint64) (usage lb.ServiceUsage) {
	b.T.Helper()
	testbed.Eventually(b.T, fmt.Sprint(n, " requests are timed"), func() bool {
		all, _ := b.Usage(b.T.Context())
		usage = all.Services["shop"]
		return usage.Durations != nil && usage.Durations.Count >= n && usage.Requests >= n
	})
	require.Equal(b.T, []uint64{n, n}, []uint64{usage.Requests, usage.Durations.Count})
	return usage
}

func TestTimeoutsCountAmongTheDurations(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	shop := testbed.Shop(a)
	shop.Timeouts.Response = 3 * time.Second
	b := testbed.Serve(t)
	b.Put("team", shop) // and so in a spare, before 3.4
	var group sync.WaitGroup
	for range 10 {
		assert.Equal(t, "a", b.Who("", "/"))
		group.Go(func() { assert.Equal(t, "504", b.Who("", "/hold")) })
	}
	group.Wait()

	usage := awaitTimed(b, 20)
	assert.EqualValues(t, 10, usage.Errors)
	assert.EqualValues(t, 10, usage.Durations.AtMost[2500*time.Millisecond])
	assert.GreaterOrEqual(t, usage.ResponseTime, 1500*time.Millisecond)
	status := b.StatusOf("shop").Services[0]
	for _, recent := range []*lb.Recent{status.Recent, status.Endpoints[0].Recent} {
		assert.Equal(t, []uint64{20, 10}, []uint64{recent.Requests, recent.Failures})
		assert.Less(t, recent.P50, 2500*time.Millisecond)
		assert.Greater(t, recent.P95, 2500*time.Millisecond)
	}
}

func TestEveryRequestIsTimedThroughReloadsAndBesideLimits(t *testing.T) {
	t.Parallel()
	limit := lb.Rules{RateLimit: &lb.RateLimit{Requests: 1_000_000}}
	for name, change := range map[string]func(*lb.Service){
		"plain":      func(*lb.Service) {},
		"two limits": func(s *lb.Service) { s.Rules, s.Routes[0].Rules = limit, limit },
		"a snippet":  func(s *lb.Service) { s.Snippet = "stick-table type ip size 10 store gpc0\nhttp-request track-sc1 src" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, _ := testbed.TwoApps(t)
			shop := testbed.Shop(a)
			change(&shop)
			b := testbed.Serve(t, shop)
			held := b.HoldRequest(a)
			for range 3 {
				b.Spread("", 50)
				require.NoError(t, b.Reload(t.Context()))
			}
			a.Release()
			assert.Equal(t, "a", <-held, "it ends in an old worker, which then exits")
			awaitTimed(b, 151)
			testbed.Eventually(t, "the old workers have gone", func() bool { return b.Status().HAProxy.OldWorkers == 0 })
		})
	}
}

// hangUp starts a server that reads each request, and closes the connection.
func hangUp(t *testing.T) lb.Endpoint {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
	require.NoError(t, err)
	server := &http.Server{ReadHeaderTimeout: testbed.Patience, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return lb.Endpoint{ID: "bad", Address: listener.Addr().String()}
}

func TestAFailureThatAReplayMendsCountsOnceForItsEndpoint(t *testing.T) {
	t.Parallel()
	broken := testbed.StartApp(t, "bad")
	broken.Broken.Store(true)
	for name, bad := range map[string]lb.Endpoint{
		"refused": {ID: "bad", Address: testbed.Address()}, "closed": hangUp(t), "a status": broken.Endpoint(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := testbed.Shop(testbed.StartApp(t, "a"))
			shop.Endpoints = append(shop.Endpoints, bad)
			shop.Eject, shop.RetryOn = new(false), []int{500}
			b := testbed.Serve(t, shop)
			require.Equal(t, map[string]int{"a": 20}, b.Spread("", 20))
			assert.Zero(t, awaitTimed(b, 20).Errors)

			recent := b.Endpoint("shop/bad").Recent
			require.NotNil(t, recent)
			assert.Equal(t, recent.Requests, recent.Failures)
			assert.InDelta(t, 15, recent.Failures, 5)
			assert.Zero(t, b.Endpoint("shop/a").Recent.Failures)
			why, err := b.Explain(t.Context(), "shop/bad")
			require.NoError(t, err)
			assert.False(t, why[0].OK)
		})
	}
}

// requireStop requires that "why" stops at the traffic for each subject, and names a cause.
func requireStop(b *testbed.Balancer, cause string, subjects ...string) {
	b.T.Helper()
	for _, subject := range subjects {
		found, err := b.Explain(b.T.Context(), subject)
		require.NoError(b.T, err)
		last := found[0].Steps[len(found[0].Steps)-1]
		require.False(b.T, found[0].OK, "%s: %+v", subject, found[0])
		assert.Equal(b.T, "traffic", last.Stage, subject)
		assert.Contains(b.T, last.Detail, cause, subject)
	}
}

// awaitFailed waits until HAProxy has counted a failure of "shop", which it does just after the client has it.
func awaitFailed(b *testbed.Balancer) {
	testbed.Eventually(b.T, "a failure is counted", func() bool {
		usage, _ := b.Usage(b.T.Context())
		return usage.Services["shop"].Errors > 0
	})
}

func TestWhyNamesWhatRequestsFailOf(t *testing.T) {
	t.Parallel()
	t.Run("5xx", func(t *testing.T) {
		t.Parallel()
		a, _ := testbed.TwoApps(t)
		b := testbed.Serve(t, testbed.Shop(a))
		a.Broken.Store(true)
		b.Spread("", 10)
		requireStop(b, "got a 5xx", "shop", "shop/a", "http://x/")

		a.Broken.Store(false)
		testbed.Eventually(t, "it is well again", func() bool {
			b.Spread("", 5)
			found, _ := b.Explain(t.Context(), "shop")
			return found[0].OK && found[0].Caveat == ""
		})
	})
	t.Run("no answer", func(t *testing.T) {
		t.Parallel()
		a, _ := testbed.TwoApps(t)
		b := testbed.Serve(t, testbed.Shop(a))
		a.Delay.Store(int64(time.Hour))
		for range 5 {
			_, err := io.WriteString(testbed.Dial(t, b.Address), testbed.Call{Line: "x/"}.Head())
			require.NoError(t, err)
		}
		testbed.Eventually(t, "they are overdue", func() bool {
			found, _ := b.Explain(t.Context(), "shop")
			return !found[0].OK
		})
		requireStop(b, "have had no answer", "shop", "shop/a", "http://x/")
		a.Kill()
	})
	t.Run("a full queue", func(t *testing.T) {
		t.Parallel()
		a, _ := testbed.TwoApps(t)
		shop := testbed.Shop(a)
		shop.MaxConn, shop.Timeouts.Queue = 1, 50*time.Millisecond
		b := testbed.Serve(t, shop)
		b.HoldRequest(a)
		assert.Equal(t, "503", b.Who("", "/"))
		awaitFailed(b)
		requireStop(b, "timed out in a full queue", "shop", "http://x/")
	})
	for _, protocol := range []lb.Protocol{lb.HTTP, lb.SNI} {
		t.Run("refused behind "+string(protocol), func(t *testing.T) {
			t.Parallel()
			shop := testbed.Shop()
			shop.Endpoints, shop.Retries = []lb.Endpoint{{ID: "a", Address: testbed.Address()}}, new(0)
			shop.Routes = []lb.Route{{Listener: "web", Host: "shop.test"}}
			b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(protocol), Services: []lb.Service{shop}})
			_, port, _ := net.SplitHostPort(b.Address)
			url := map[lb.Protocol]string{lb.HTTP: "http", lb.SNI: "https"}[protocol] + "://shop.test:" + port
			dial := func(string, string) (net.Conn, error) { return testbed.Dial(t, b.Address), nil }
			status, _ := testbed.Fetch(t, &http.Client{Transport: &http.Transport{Dial: dial}}, "GET", url, "")
			assert.NotEqual(t, http.StatusOK, status)
			awaitFailed(b)
			requireStop(b, "connection that was refused", "shop", "shop/a", url)
		})
	}
}

func TestAClientThatHalfClosesIsAnswered(t *testing.T) {
	t.Parallel()
	if testbed.Branch(t) >= "3.3" {
		t.Skip("this HAProxy takes that for a client that has left")
	}
	a, _ := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	conn := testbed.Dial(t, b.Address)
	_, err := io.WriteString(conn, "GET /work HTTP/1.0\r\n\r\n")
	require.NoError(t, err)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite()) //nolint:forcetypeassert // Dial gives no other
	answer, _ := io.ReadAll(conn)
	assert.Contains(t, string(answer), " 200 ")
}

func TestAStickyClientKeepsItsSideAndItsEndpointInAShift(t *testing.T) {
	t.Parallel()
	apps := testbed.SomeApps(t, "shop", "a2", "b1", "b2")
	shop, next := testbed.Shop(apps[:2]...), testbed.Shop(apps[2:]...)
	next.Name, next.Routes = "next", nil
	shop.Sticky.Cookie, next.Sticky.Cookie = "sid", "sid"
	shifted := false
	testbed.Throughout(t, []lb.Service{shop, next}, func(b *testbed.Balancer, _ bool) {
		cookies := map[string]string{}
		meet := func() {
			response := b.Do(traffic.Request{})
			cookie, err := http.ParseSetCookie(response.Header.Get("Set-Cookie"))
			require.NoError(t, err)
			cookies[response.Body] = "Cookie: other=1; sid=" + cookie.Value
		}
		if !shifted {
			meet() // its cookie is from before the shift
			b.Send(lb.Event{Type: lb.SetShift, Service: "shop", Shift: &lb.Shift{To: []lb.Share{{Service: "next", Weight: 50}}}})
			shifted = true
		}
		testbed.Eventually(t, "each endpoint has a client", func() bool { meet(); return len(cookies) == len(apps) })
		for name, cookie := range cookies {
			for range 20 {
				require.Equal(t, name, b.Do(traffic.Request{Header: []string{cookie}}).Body)
			}
		}
	})
}
