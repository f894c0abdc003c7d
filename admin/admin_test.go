package admin_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/admin"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func TestTheHandlerIsGuardedAndServesTheDashboard(t *testing.T) {
	const add = `[{"type": "add", "service": "shop", "id": "a", "address": "127.0.0.1:1"}]`
	b := lbtest.New(t, lb.Config{Services: []lb.Service{{Name: "shop", Routes: []lb.Route{{}}}}})
	call := func(options admin.Options, method, path, body string, header ...string) (int, string) {
		server := httptest.NewServer(admin.Handler(b.Controller, options))
		defer server.Close()
		return testbed.Fetch(t, server.Client(), method, server.URL+path, body, header...)
	}

	for path, want := range map[string]string{"/": "<title>", "/v1/status": `"shop"`, "/metrics": "lbctl_ready 1", "/readyz": ""} {
		status, body := call(admin.Options{}, "GET", path, "")
		assert.Equal(t, http.StatusOK, status, path)
		assert.Contains(t, body, want, path)
	}
	status, _ := call(admin.Options{}, "GET", "/v1/status", "", "Host: elsewhere.test")
	assert.Equal(t, http.StatusForbidden, status)
	status, body := call(admin.Options{}, "POST", "/v1/events", add, "Authorization: Bearer x")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, body, "admin.Options.Token gives none")
	status, _ = call(admin.Options{Token: "secret"}, "POST", "/v1/events", add)
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.Empty(t, b.Where("http://shop.test/"))

	status, _ = call(admin.Options{Token: "secret"}, "POST", "/v1/events", add, "Authorization: Bearer secret")
	assert.Equal(t, http.StatusOK, status)
	b.Await("http://shop.test/", "127.0.0.1:1")
}
