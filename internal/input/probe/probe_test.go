package probe_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/input/probe"
	"github.com/lbctl/lbctl/lb"
)

func TestACheckIsMadeAsItsSettingsSay(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
		}
		_, _ = io.WriteString(w, r.Method+" "+r.Host)
	}))
	defer server.Close()
	for health, passes := range map[lb.Health]bool{
		{}:                             true,
		{Port: 1}:                      false,
		{Type: lb.HealthNone, Port: 1}: true,
		{Body: "GET shop"}:             true,
		{Method: "put", Host: "x", Body: "PUT x"}: true,
		{Body: "other"}:                          false,
		{Path: "/moved"}:                         true,
		{Path: "/moved", Status: "200, 400-499"}: false,
	} {
		err := probe.Check(t.Context(), lb.Service{Name: "shop", Health: health}, server.Listener.Addr().String(), time.Minute)
		assert.Equal(t, passes, err == nil, "%+v: %v", health, err)
	}
}

func TestACheckThatWouldSeeLessThanHAProxysDoesNotSuit(t *testing.T) {
	for kind, suits := range map[lb.HealthType]bool{
		"": true, lb.HealthNone: true, lb.HealthTCP: true, lb.HealthHTTP: true,
		lb.HealthGRPC: false, lb.HealthPostgres: false, lb.HealthMySQL: false, lb.HealthRedis: false,
	} {
		assert.Equal(t, suits, probe.Suits(lb.Service{Health: lb.Health{Type: kind}}), kind)
		assert.Equal(t, suits, probe.Suits(lb.Service{Health: lb.Health{Type: kind, Port: 1}}), kind)
	}
}
