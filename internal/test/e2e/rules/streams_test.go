package rules_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// passingRules are those of every kind that a request can pass. The service "compress" has that setting in their place.
func passingRules(t *testing.T, endpoint lb.Endpoint, timeouts lb.Timeouts) (services []lb.Service) {
	login := testbed.ServeHTTP(t, "login", nil, func(http.ResponseWriter, *http.Request) {})
	for name, rules := range map[string]lb.Rules{
		"plain":           {},
		"compress":        {},
		"allow":           {Allow: []string{"127.0.0.0/8"}},
		"basic-auth":      {BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}},
		"forward-auth":    {ForwardAuth: &lb.ForwardAuth{URL: "http://" + login.Address}},
		"rate-limit":      {RateLimit: &lb.RateLimit{Requests: 1000}},
		"max-connections": {MaxConnections: 100},
		"max-body":        {MaxBody: 1000},
		"cors":            {CORS: &lb.CORS{Origins: []string{"*"}}},
		"headers":         {RequestHeaders: testbed.Pairs{"X-A": "1"}, ResponseHeaders: testbed.Pairs{"X-B": "2"}},
	} {
		services = append(services, lb.Service{
			Name: name, Routes: []lb.Route{{Host: name}}, Rules: rules, Compress: name == "compress",
			Health: lb.Health{Type: lb.HealthNone}, Timeouts: timeouts, Endpoints: []lb.Endpoint{endpoint},
		})
	}
	return services
}

// The service sends each piece only when the client has read the last one whole.
func TestNoRuleHoldsBackAPieceOfAStream(t *testing.T) {
	t.Parallel()
	next := make(chan string)
	endpoint := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for piece := <-next; piece != ""; piece = <-next {
			_, _ = io.WriteString(w, piece)
			_ = http.NewResponseController(w).Flush()
		}
	})
	services := passingRules(t, endpoint, lb.Timeouts{})
	b := testbed.Serve(t, services...)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testbed.Patience}
	for _, s := range services {
		for _, size := range []int{1, 3000} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+b.Address, nil)
			require.NoError(t, err)
			request.Host = s.Name
			request.SetBasicAuth("sha", "secret")
			piece := func(n int) string { return fmt.Sprintln(strings.Repeat("x", size), n) }
			go func() { next <- piece(0) }()
			response, err := client.Do(request)
			require.NoError(t, err)
			assert.Empty(t, response.Header.Get("Content-Encoding"))
			body := bufio.NewReader(response.Body)
			for n := range 5 {
				line, err := body.ReadString('\n')
				require.NoError(t, err, s.Name)
				require.Equal(t, piece(n), line, s.Name)
				next <- piece(n + 1)
			}
			next <- ""
			require.NoError(t, response.Body.Close())
		}
	}
}

func TestNoRuleChangesATimeoutOrAReplay(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	endpoint := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/plain")
		switch _, isAgain := seen.LoadOrStore(r.Host+r.URL.Path, true); {
		case r.URL.Path == "/drop" && !isAgain:
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/stall":
			_ = http.NewResponseController(w).Flush()
			fallthrough
		case r.URL.Path == "/hang":
			<-r.Context().Done()
		}
	})
	services := passingRules(t, endpoint, lb.Timeouts{Response: time.Second})
	b := testbed.Serve(t, services...)
	outcomeOf := func(c testbed.Call) string {
		c.Header = append(c.Header, testbed.Login("sha", "secret"), "Accept-Encoding: gzip")
		response, err := c.Try(b)
		return fmt.Sprint(response.Status, " ", err)
	}
	var group sync.WaitGroup
	for _, s := range services {
		for want, c := range map[string]testbed.Call{
			"504 <nil>":          {Line: s.Name + "/hang"},
			"504 <nil> ":         chunked("POST "+s.Name+"/hang", 10),
			"200 unexpected EOF": {Line: s.Name + "/stall"},
			"200 <nil>":          {Line: s.Name + "/drop"},
		} {
			group.Go(func() { assert.Equal(t, strings.TrimSpace(want), outcomeOf(c), c.Line) })
		}
	}
	group.Wait()
}
