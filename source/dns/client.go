package dns

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	// exchangeTimeout bounds each dial, and each wait for a reply.
	exchangeTimeout = 2 * time.Second
	// udpSize is the largest reply that no path needs to fragment.
	udpSize = 1232
	// maxSilences is how many questions in a row can go without a reply before a client stops asking.
	maxSilences = 2
)

var errSilent = errors.New("no server replied")

// A question asks for the records of one type that a full name has.
type question struct {
	name string
	kind uint16
}

// A client asks servers directly, since the standard library's resolver hides the TTLs. It serves one look-up.
type client struct {
	servers []string
	// conns has the open TCP connections, and udpOnly the servers that took none.
	conns   map[string]*dns.Conn
	udpOnly map[string]bool
	// silences counts the latest questions that no server replied to.
	silences int
}

func newClient(servers []string) *client {
	return &client{servers: slices.Clone(servers), conns: map[string]*dns.Conn{}, udpOnly: map[string]bool{}}
}

func (c *client) close() {
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}

// ask returns the first reply that answers a question, or leads on to an alias.
func (c *client) ask(ctx context.Context, q question) (reply, error) {
	if c.silences >= maxSilences {
		return reply{}, errSilent
	}
	var refusal, silence error
	for _, server := range slices.Clone(c.servers) {
		message, limit, err := c.exchange(ctx, server, q)
		if err != nil {
			silence = err
			c.askLast(server)
			continue
		}
		c.silences = 0
		r, err := readReply(message, q, limit)
		if err == nil {
			return r, nil
		}
		refusal = fmt.Errorf("%s %w", server, err)
	}
	if refusal != nil {
		return reply{}, refusal
	}
	c.silences++
	return reply{}, fmt.Errorf("%w: %w", errSilent, silence)
}

// askLast keeps a dead server from delaying every question.
func (c *client) askLast(server string) {
	c.servers = slices.DeleteFunc(c.servers, func(s string) bool { return s == server })
	c.servers = append(c.servers, server)
}

// exchange returns a server's reply, and the size that it had to fit.
// It tries TCP first: over UDP, Consul 1.7 cuts an answer and does not set TC.
func (c *client) exchange(ctx context.Context, server string, q question) (message *dns.Msg, limit int, err error) {
	request := new(dns.Msg).SetQuestion(q.name, q.kind)
	if !c.udpOnly[server] {
		message, err = c.overTCP(ctx, server, request)
		if err == nil {
			return message, dns.MaxMsgSize, nil
		}
	}
	conn, err := dial(ctx, "udp", server)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = conn.Close() }()
	message, err = send(ctx, conn, request.SetEdns0(udpSize, false))
	if err != nil {
		return nil, 0, err
	}
	if message.IsEdns0() == nil {
		return message, dns.MinMsgSize, nil
	}
	return message, udpSize, nil
}

func (c *client) overTCP(ctx context.Context, server string, request *dns.Msg) (*dns.Msg, error) {
	conn, reused := c.conns[server]
	if !reused {
		var err error
		conn, err = dial(ctx, "tcp", server)
		if err != nil {
			c.udpOnly[server] = true
			return nil, err
		}
		c.conns[server] = conn
	}
	message, err := send(ctx, conn, request)
	if err == nil {
		return message, nil
	}
	_ = conn.Close()
	delete(c.conns, server)
	if reused && !errors.Is(err, os.ErrDeadlineExceeded) { // a server may close a connection after any reply
		return c.overTCP(ctx, server, request)
	}
	return nil, err
}

func dial(ctx context.Context, network, server string) (*dns.Conn, error) {
	return (&dns.Client{Net: network, Timeout: exchangeTimeout}).DialContext(ctx, server)
}

// send closes the connection if ctx ends, since the library heeds only a deadline.
func send(ctx context.Context, conn *dns.Conn, request *dns.Msg) (*dns.Msg, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	message, _, err := (&dns.Client{Timeout: exchangeTimeout}).ExchangeWithConnContext(ctx, request, conn)
	return message, err
}
