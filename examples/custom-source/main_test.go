package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func TestAStoppingInstanceLeavesAndItsNextRunComesBack(t *testing.T) {
	var answer atomic.Pointer[string]
	list := func(first string) {
		answer.Store(new(`[{"name": "a", "address": "127.0.0.1:9001", ` + first + `}, {"name": "b", "address": "127.0.0.1:9002"}]`))
	}
	list(`"started": "1"`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, *answer.Load()) }))
	t.Cleanup(server.Close)

	balancer := lbtest.New(t, lb.Config{Sources: []lb.Source{inventory{url: server.URL, every: time.Millisecond}}})
	balancer.Await("http://any.test/", "127.0.0.1:9001", "127.0.0.1:9002")
	list(`"started": "1", "stopping": true`)
	balancer.Await("http://any.test/", "127.0.0.1:9002")

	before := balancer.Reloads()
	list(`"started": "2"`)
	balancer.Await("http://any.test/", "127.0.0.1:9001", "127.0.0.1:9002")
	if got := balancer.Reloads() - before; got != 1 {
		t.Errorf("the restart made %d reloads, and not 1", got)
	}
}
