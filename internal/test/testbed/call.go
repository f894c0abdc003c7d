package testbed

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/lb"
)

// WithBody returns a request with a body of some size.
func WithBody(line string, size int) Call {
	return Call{Line: line, Header: []string{fmt.Sprint("Content-Length: ", size)}, Body: strings.Repeat("x", size)}
}

// ExplainCall returns what "why" says of a request.
func (b *Balancer) ExplainCall(c Call) lb.Explanation {
	b.T.Helper()
	method, host, target := c.parts()
	r := lb.Request{URL: "http://" + host + target, Method: method, Header: http.Header{}}
	for _, line := range c.Header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	found, err := b.ExplainRequest(b.T.Context(), r)
	require.NoError(b.T, err)
	return found[0]
}

// AwaitWho waits until a host's requests get some answer, as [Front.Who] gives it.
func (b *Balancer) AwaitWho(host, who string) {
	b.T.Helper()
	Eventually(b.T, who+" answers for "+host, func() bool { return b.Who(host, "/") == who })
}

// A Call is a request, byte for byte as a test spells it.
type Call struct {
	// Line is as in "PUT shop.test/a?b". The method defaults to GET.
	Line   string
	Header []string
	Body   string
	// Source is the client's address, if that matters.
	Source string
}

func (c Call) parts() (method, host, target string) {
	method, rest, found := strings.Cut(c.Line, " ")
	if !found {
		method, rest = http.MethodGet, c.Line
	}
	host, target, _ = strings.Cut(rest, "/")
	return method, host, "/" + target
}

// Head returns the request's line and headers, with the empty line that ends them.
func (c Call) Head() string {
	method, host, target := c.parts()
	lines := append([]string{method + " " + target + " HTTP/1.1", "Host: " + host}, c.Header...)
	return strings.Join(lines, "\r\n") + "\r\n\r\n"
}

// Try sends the request on a new connection.
func (c Call) Try(b *Balancer) (traffic.Response, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.Source)}}
	conn, err := dialer.DialContext(b.T.Context(), "tcp", b.Address)
	if err != nil {
		return traffic.Response{}, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	go func() { _, _ = io.WriteString(conn, c.Head()+c.Body) }() // the answer may come before its end
	method, _, _ := c.parts()
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	if err != nil {
		return traffic.Response{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return traffic.Response{Status: response.StatusCode, Header: response.Header, Body: string(body)}, err
}

// To sends the request, and requires a response.
func (c Call) To(b *Balancer) traffic.Response {
	b.T.Helper()
	response, err := c.Try(b)
	require.NoError(b.T, err, c.Line)
	return response
}

// Request sends a request such as "PUT shop.test/a", with some header lines.
func (b *Balancer) Request(line string, header ...string) traffic.Response {
	b.T.Helper()
	return Call{Line: line, Header: header}.To(b)
}

// Reply returns the body of a 200, and otherwise the status.
func (b *Balancer) Reply(line string, header ...string) string {
	b.T.Helper()
	response := b.Request(line, header...)
	if response.Status != http.StatusOK {
		return strconv.Itoa(response.Status)
	}
	return response.Body
}

// Login returns the header line for basic authentication.
func Login(name, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

// From sends a request from a source address on loopback.
func From(t *testing.T, source, address string, r traffic.Request, prelude string) (traffic.Response, error) {
	conn := traffic.Conn{Address: address, Dial: func() (net.Conn, error) {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).DialContext(t.Context(), "tcp", address)
		if err == nil {
			_, err = io.WriteString(conn, prelude)
		}
		return conn, err
	}}
	defer conn.Close()
	return conn.Do(r)
}
