package routing_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestTheJSONLogSaysWhyARequestFailed(t *testing.T) {
	t.Parallel()
	log := testbed.StartSyslog(t)
	app := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/own":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/hang":
			<-r.Context().Done()
		case "/close":
			panic(http.ErrAbortHandler)
		}
	})
	unchecked := func(name string, endpoints ...lb.Endpoint) lb.Service {
		return lb.Service{Name: name, Routes: []lb.Route{{Host: name}}, Health: lb.Health{Type: lb.HealthNone}, Endpoints: endpoints}
	}
	shop, slow, dead := unchecked("shop", app), unchecked("slow", app), unchecked("dead", lb.Endpoint{ID: "d", Address: testbed.Address()})
	shop.Routes = append(shop.Routes, lb.Route{Host: "shop", Path: "/admin", Rules: lb.Rules{Allow: []string{"10.0.0.1"}}})
	slow.Timeouts.Response = 100 * time.Millisecond
	dead.Retries = new(1)
	raw := lb.Listener{Name: "raw", Bind: testbed.Address(), Protocol: lb.TCP}
	b := testbed.Run(t, lb.Config{
		AccessLog: log.Address, AccessLogFormat: lb.LogJSON, RequestID: "X-Request-Id",
		Listeners: append(testbed.Listening(lb.HTTP), raw),
		Services:  []lb.Service{shop, slow, dead, testbed.Site(t, "stream", lb.Route{Listener: "raw"})},
	})
	b.Put("team", unchecked("empty")) // it comes with no reload

	for _, want := range []testbed.LogEntry{
		// This is first, since HAProxy 3.0 gives no answer if the first try was on a kept connection.
		{Host: "shop", Path: "/close", Status: 502, Service: "shop", Endpoint: "a", Cause: "the endpoint closed the connection or gave an invalid answer"},
		{Host: "shop", Path: `/fine?q="\"`, Status: 200, Service: "shop", Endpoint: "a", Cause: "-"},
		{Host: "shop", Path: "/own", Status: 503, Service: "shop", Endpoint: "a", Cause: "-"},
		{Host: "shop", Path: "/admin", Status: 403, Service: "shop", Endpoint: "<NOSRV>", Cause: "a rule refused the client"},
		{Host: "slow", Path: "/hang", Status: 504, Service: "slow", Endpoint: "a", Cause: "the endpoint did not answer in time"},
		{Host: "dead", Path: "/", Status: 503, Service: "dead", Endpoint: "d", Cause: "the connection to the endpoint failed"},
		{Host: "empty", Path: "/", Status: 503, Service: "empty", Endpoint: "<NOSRV>", Cause: "no endpoint could take the request"},
		{Host: "none", Path: "/", Status: 404, Service: "lbctl::no-route", Endpoint: "<NOSRV>", Cause: "no route takes the request"},
	} {
		want.RequestID = b.Do(traffic.Request{Host: want.Host, Path: want.Path}).Header.Get("X-Request-Id")
		require.Len(t, want.RequestID, 36, "%+v", want)
		got := log.Entry(want.RequestID)
		assert.WithinDuration(t, time.Now(), got.Time, time.Hour)
		assert.Contains(t, got.Client, "127.")
		if want.Host == "dead" {
			assert.Contains(t, got.Retries, "1")
		}
		want.Time, want.Client, want.Retries = got.Time, got.Client, got.Retries
		want.Method, want.Listener = "GET", "web"
		assert.Equal(t, want, got)
	}

	b.Do(traffic.Request{Host: "shop", Path: "/long" + strings.Repeat(`"`, 9000)})
	assert.Len(t, log.Entry("/long").Path, 2000)
	_, _ = io.WriteString(testbed.Dial(t, b.Address), "not http\r\n\r\n")
	assert.Equal(t, "web", log.Entry(`"status":400`).Listener)
	testbed.Front{T: t, Address: raw.Bind}.Who("", "/")
	assert.Equal(t, "stream", log.Entry(`"listener":"raw"`).Service)
}

func TestOnlyATrustedProxyChoosesARequestsID(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	log := testbed.StartSyslog(t)
	listeners := testbed.Listening(lb.HTTP)
	listeners[0].TrustedProxies = []string{"127.0.0.20"}
	b := testbed.Run(t, lb.Config{AccessLog: log.Address, RequestID: "X-Id", Listeners: listeners, Services: []lb.Service{testbed.Shop(a)}})
	idOf := func(response traffic.Response, err error) string {
		require.NoError(t, err)
		require.Len(t, response.Header["X-Id"], 1)
		id := response.Header.Get("X-Id")
		assert.Contains(t, response.Body, "X-Id: "+id+"\r\n")
		assert.Contains(t, log.Line(id), `"GET /dump HTTP/1.1" `+id)
		return id
	}
	giving := func(id string) traffic.Request {
		return traffic.Request{Path: "/dump", Header: []string{"X-Id: " + id, "X-Forwarded-For: 10.1.1.1"}}
	}
	assert.Equal(t, "theirs", idOf(testbed.From(t, "127.0.0.20", b.Address, giving("theirs"), "")))
	assert.Len(t, idOf(testbed.From(t, "127.0.0.20", b.Address, giving("two words"), "")), 36)
	assert.Len(t, idOf(testbed.From(t, "127.0.0.7", b.Address, giving("theirs"), "")), 36)

	client := traffic.Conn{Address: b.Address}
	defer client.Close()
	before := idOf(client.Do(giving("mine")))
	b.ForceReload("a")
	assert.NotEqual(t, before, idOf(client.Do(giving("mine"))), "a request that is handed off has one id")
}

func TestALogFormatInASnippetHolds(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	log := testbed.StartSyslog(t)
	own := lb.Listener{Name: "own", Bind: testbed.Address(), Snippet: "log-format 'of the listener %ST'"}
	raw := lb.Listener{Name: "raw", Bind: testbed.Address(), Protocol: lb.TCP}
	config := lb.Config{
		AccessLog: log.Address,
		Listeners: append(testbed.Listening(lb.HTTP), own, raw),
		Snippets:  lb.Snippets{Defaults: "log-format 'of the defaults %ST %{+Q}r'"},
		Services:  []lb.Service{testbed.Shop(a), testbed.Site(t, "stream", lb.Route{Listener: "raw"})},
	}
	b := testbed.Run(t, config)
	b.Who("", "/")
	testbed.Front{T: t, Address: own.Bind}.Who("", "/")
	assert.Contains(t, log.Line("of the defaults"), "200")
	assert.Contains(t, log.Line("of the listener"), "200")
	testbed.Front{T: t, Address: raw.Bind}.Who("", "/")
	assert.Contains(t, log.Line("lbctl:raw"), "stream/", "a format for HTTP is not for TCP")

	config = b.Config
	config.Snippets.Defaults = "log-format 'for both %ft %Tt'"
	b.Live(b.ConfigureContext(t.Context(), config))
	testbed.Front{T: t, Address: raw.Bind}.Who("", "/")
	log.Line("for both lbctl:raw")

	config.AccessLogFormat = lb.LogJSON
	config.RequestID = "Host"
	require.ErrorContains(t, config.Validate(), "the header Host has a use already")
	require.ErrorContains(t, config.Validate(), "the defaults snippet sets a log format too")
}

func TestALogPathIsAProblemWhileItIsNoSocket(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testbed.Dir(t), "access.log")
	testbed.Write(t, path, "")
	b := testbed.Run(t, lb.Config{AccessLog: path})
	assert.Contains(t, b.AwaitProblem(lb.ProblemLogFailing).Message, path+" is not a syslog socket")

	require.NoError(t, os.Remove(path))
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "unixgram", path)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	testbed.Eventually(t, "the problem has cleared", func() bool { return len(b.Status().Problems) == 0 })
}

func TestALogFileCanBeRotatedAlsoWhileLbctlIsAway(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testbed.Dir(t), "logs", "it's $a.log")
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{testbed.Site(t, "shop", lb.Route{})}})
	b.Config.AccessLog = "file:" + path
	b.Config.AccessLogFormat = lb.LogJSON
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	assert.Contains(t, b.AwaitProblem(lb.ProblemLogFailing).Message, "no such file or directory")
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o750))

	logsAndRotates := func(round string) {
		const count = 200
		for i := range count {
			require.Equal(t, "shop", b.Who("", fmt.Sprint("/", round, i)))
		}
		var text []byte
		testbed.Eventually(t, "every request is logged", func() bool {
			text, _ = os.ReadFile(path)
			return strings.Count(string(text), `"path":"\/`+round) == count && strings.HasSuffix(string(text), "\n")
		})
		for line := range strings.Lines(string(text)) {
			assert.True(t, json.Valid([]byte(line)), line)
		}
		require.NoError(t, os.Rename(path, path+round))
	}
	logsAndRotates("first")
	b.ReloadBy("shop")
	logsAndRotates("reloaded")
	b.Stop()
	logsAndRotates("away")
	b = testbed.Run(t, b.Config)
	logsAndRotates("back")
	assert.Empty(t, b.Status().Problems)
}
