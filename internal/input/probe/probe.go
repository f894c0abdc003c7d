// Package probe makes a service's health check from this process, as HAProxy would.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/lb"
)

// maxBody is about what HAProxy reads of an answer.
const maxBody = 32 << 10

// Suits reports whether a service's check can be made here.
// One with TLS or the PROXY protocol cannot, nor one in gRPC or a database's protocol.
func Suits(s lb.Service) bool {
	if !slices.Contains([]lb.HealthType{"", lb.HealthNone, lb.HealthTCP, lb.HealthHTTP}, s.Health.Type) {
		return false
	}
	return s.Health.Type == lb.HealthNone || s.Health.Port != 0 || s.TLS == nil && s.SendProxy == 0
}

// Check returns why an endpoint fails its service's check, or nil.
func Check(ctx context.Context, s lb.Service, address string, timeout time.Duration) error {
	h := s.Health
	if h.Type == lb.HealthNone {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if host, _, _ := net.SplitHostPort(address); h.Port != 0 {
		address = net.JoinHostPort(host, strconv.Itoa(h.Port))
	}
	if h.Type == lb.HealthHTTP || h.Path+h.Method+h.Host+h.Status+h.Body != "" {
		return ask(ctx, s, address)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func ask(ctx context.Context, s lb.Service, address string) error {
	h := s.Health
	request, err := http.NewRequestWithContext(ctx, strings.ToUpper(h.Method), "http://"+address+cmp.Or(h.Path, "/"), nil)
	if err != nil {
		return err
	}
	request.Host = cmp.Or(h.Host, s.Name)
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	if s.Protocol == lb.HTTP2 && h.Port == 0 {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	if !lists(cmp.Or(h.Status, "200-399"), response.StatusCode) {
		return fmt.Errorf("%s gives the status %d", request.URL.Path, response.StatusCode)
	}
	if h.Body == "" {
		return nil
	}
	if body, _ := io.ReadAll(io.LimitReader(response.Body, maxBody)); !strings.Contains(string(body), h.Body) {
		return errors.New("the answer lacks the text of health.body")
	}
	return nil
}

// lists reports whether a status is in a list such as "200,300-399".
func lists(statuses string, status int) bool {
	code := strconv.Itoa(status) // all have three digits
	for item := range strings.SplitSeq(strings.ReplaceAll(statuses, " ", ""), ",") {
		if low, high, _ := strings.Cut(item, "-"); low <= code && code <= cmp.Or(high, low) {
			return true
		}
	}
	return false
}
