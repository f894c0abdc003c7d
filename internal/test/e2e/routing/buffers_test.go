package routing_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestTheLargestHeadersFitBesideLargeBodiesAndCookies(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("b", 60_000)
	cookie := "login=" + strings.Repeat("c", 18_000)
	policy := strings.Repeat("script-src 'self' https://cdn.shop.test; ", 100)[:3990] + "x"
	endpoint := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, r *http.Request) {
		upload, _ := io.ReadAll(r.Body)
		w.Header().Set("Seen", fmt.Sprint(len(upload), len(r.Header.Get("Cookie")), r.Header.Get("Service")+r.Header.Get("Route") == policy+policy))
		_, _ = io.WriteString(w, body)
	})
	setting := func(name string) lb.Rules {
		return lb.Rules{RequestHeaders: map[string]string{name: policy}, ResponseHeaders: map[string]string{name: policy}}
	}
	service := testbed.Shop()
	service.Endpoints = []lb.Endpoint{endpoint}
	b := testbed.Serve(t)
	service.Rules = lb.Rules{RequestHeaders: testbed.Pairs{"Service": "x", "Route": "x"}, ResponseHeaders: testbed.Pairs{"Service": "x", "Route": "x"}}
	b.Put("team", service)
	b.Await(lb.Serving, "shop/a")
	service.Rules = setting("Service")
	service.Routes = []lb.Route{{Rules: setting("Route")}}
	worker := b.Worker()
	b.Put("team", service)
	assert.Equal(t, worker, b.Worker())

	client := traffic.Conn{Address: b.Address}
	defer client.Close()
	for range 2 { // the second is handed off, to a worker that has read the headers from its files
		for range 5 {
			response, err := client.Do(traffic.Request{Body: body, Header: []string{"Cookie: " + cookie}})
			if assert.NoError(t, err) && assert.Equal(t, 200, response.Status) {
				assert.Equal(t, "60000 18006 true", response.Header.Get("Seen"))
				assert.Equal(t, policy+policy, response.Header.Get("Service")+response.Header.Get("Route"))
				assert.Len(t, response.Body, len(body))
			}
		}
		b.Put("other", testbed.Unusual("unusual"))
	}
	assert.NotEqual(t, worker, b.Worker())
}
