// Package traffic is an HTTP client that never resends, for the demo, the tests
// and the benchmark. Go's own client retries on a closed connection, which
// would hide the very failures that they look for.
package traffic

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Conn is one keep-alive client. It connects when it has no connection.
type Conn struct {
	Address string
	// Dial replaces the plain TCP dial, if set.
	Dial func() (net.Conn, error)

	conn   net.Conn
	reader *bufio.Reader
}

// Request is what to send. The zero value is "GET /".
type Request struct {
	Host, Path string
	// Body makes it a POST.
	Body string
	// Header holds whole lines, such as "Cookie: a=b".
	Header []string
}

// Response is what came back.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request once.
func (c *Conn) Do(r Request) (Response, error) {
	response, err := c.exchange(r)
	if err != nil {
		c.Close()
	}
	return response, err
}

// Connect opens the connection, if there is none, and sends nothing.
func (c *Conn) Connect() (err error) {
	if c.conn != nil {
		return nil
	}
	if c.Dial != nil {
		c.conn, err = c.Dial()
	} else {
		c.conn, err = net.DialTimeout("tcp", c.Address, 5*time.Second) //nolint:noctx // bounded by its timeout
	}
	if err != nil {
		c.conn = nil
		return err
	}
	c.reader = bufio.NewReader(c.conn)
	return nil
}

func (c *Conn) exchange(r Request) (Response, error) {
	if err := c.Connect(); err != nil {
		return Response{}, err
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.WriteString(c.conn, r.encode(c.Address)); err != nil {
		return Response{}, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return Response{}, err
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if response.Close {
		c.Close()
	}
	return Response{Status: response.StatusCode, Header: response.Header, Body: string(body)}, err
}

// encode returns the request as it is sent.
func (r Request) encode(defaultHost string) string {
	method := http.MethodGet
	if r.Body != "" {
		method = http.MethodPost
	}
	lines := []string{
		method + " " + cmp.Or(r.Path, "/") + " HTTP/1.1",
		"Host: " + cmp.Or(r.Host, defaultHost),
	}
	lines = append(lines, r.Header...)
	if r.Body != "" {
		lines = append(lines, fmt.Sprint("Content-Length: ", len(r.Body)))
	}
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + r.Body
}

// Close drops the connection.
func (c *Conn) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// Tally counts a load's requests.
type Tally struct {
	// Answers counts the successes by their bodies, in which backends put their names.
	Answers      map[string]int
	Sent, Failed int
	// FirstFailure describes the first failure, if there were any.
	FirstFailure string
}

// Load is keep-alive clients that send GETs and POSTs in turn.
type Load struct {
	stop  context.CancelFunc
	group sync.WaitGroup

	mu    sync.Mutex
	tally Tally
}

// Start begins a load that lasts until Stop, or for limit at most. Each client pauses between its requests.
func Start(address string, clients int, pause, limit time.Duration) *Load {
	ctx, stop := context.WithTimeout(context.Background(), limit)
	l := &Load{stop: stop, tally: Tally{Answers: map[string]int{}}}
	for range clients {
		l.group.Go(func() {
			conn := &Conn{Address: address}
			defer conn.Close()
			for i := 0; ctx.Err() == nil; i++ {
				l.count(conn.Do(Request{Body: strings.Repeat("order", i%2)}))
				time.Sleep(pause)
			}
		})
	}
	return l
}

func (l *Load) count(response Response, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.Sent++
	if err == nil && response.Status == http.StatusOK {
		l.tally.Answers[response.Body]++
		return
	}
	l.tally.Failed++
	if l.tally.Failed == 1 {
		at := time.Now().Format("15:04:05.000")
		l.tally.FirstFailure = fmt.Sprintf("at %s: status %d, error %v", at, response.Status, err)
	}
}

// Tally returns the counts so far.
func (l *Load) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tally
	t.Answers = maps.Clone(t.Answers)
	return t
}

// Stop waits for the requests in flight, and returns the final counts.
func (l *Load) Stop() Tally {
	l.stop()
	l.group.Wait()
	return l.Tally()
}
