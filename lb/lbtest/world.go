package lbtest

import (
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"time"

	htpasswd "github.com/tg123/go-htpasswd"

	"github.com/lbctl/lbctl/internal/rules"
)

// world implements [rules.World].
type world struct{ *Balancer }

// A count is what a rate limit has counted for one client, in the period that ends at a time.
type count struct {
	requests int
	until    time.Time
}

func (w world) Count(key string, period time.Duration) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.counts[key]
	if !time.Now().Before(c.until) {
		c = count{until: time.Now().Add(period)}
	}
	c.requests++
	w.counts[key] = c
	return c.requests
}

func (world) Knows(line, name, password string) bool {
	users, err := htpasswd.NewFromReader(strings.NewReader(line), htpasswd.DefaultSystems, nil)
	return err == nil && users.Match(name, password)
}

func (w world) Ask(v rules.Verifier, question textproto.MIMEHeader) (int, textproto.MIMEHeader) {
	verifier := w.verifier.Load()
	if verifier == nil {
		return http.StatusServiceUnavailable, nil
	}
	request := httptest.NewRequestWithContext(w.t.Context(), http.MethodGet, v.URL, nil)
	request.Header = http.Header(question)
	reply := httptest.NewRecorder()
	(*verifier).ServeHTTP(reply, request)
	return reply.Code, textproto.MIMEHeader(reply.Header())
}
