package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/dashboard"
	"github.com/lbctl/lbctl/internal/daemon/doctor"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/lb"
)

// Client calls the API.
type Client struct {
	// place is the daemon's socket or URL, for errors, and base begins the URL of each request.
	place, base string
	token       string
	http        *http.Client
}

// NewClient returns a client for the daemon at a socket.
func NewClient(socket string) *Client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
	return &Client{place: socket, base: "http://lbctl", http: &http.Client{Transport: transport}}
}

// NewRemoteClient returns a client for the daemon at its admin URL. The token may be empty.
func NewRemoteClient(address, token string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("the daemon's URL must be like http://127.0.0.1:8404")
	}
	base := strings.TrimSuffix(address, "/")
	// A redirect would turn a change into a GET, which could pass for its success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: &http.Transport{}, CheckRedirect: stay}
	return &Client{place: base, base: base, token: token, http: client}, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// open returns the body of a successful answer. It, and a read of the body, fail if the daemon stops answering.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	ctx, stop := c.watch(ctx)
	answer, err := c.send(ctx, method, path, body)
	if err != nil {
		stop()
		return nil, err
	}
	return watchedBody{ReadCloser: answer, stop: stop}, nil
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.explain(err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	refusal := failure{Error: strings.TrimSpace(string(text))}
	_ = json.Unmarshal(text, &refusal)
	if response.StatusCode == http.StatusUnauthorized && c.token == "" {
		refusal.Error = "this needs the daemon's token: set LBCTL_TOKEN, or give --token-file"
	}
	return nil, &Error{Status: response.StatusCode, Message: refusal.Error}
}

func (c *Client) explain(err error) error {
	var op *net.OpError
	var request *url.Error
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("you may not use %s: run this as the daemon's user, or join its group", c.place)
	case errors.Is(err, syscall.EAGAIN): // its backlog is full
		return fmt.Errorf("lbctl at %s is running, but takes no connection: restart it", c.place)
	case errors.As(err, &op) && op.Op == "dial" && !errors.Is(err, context.Canceled):
		return fmt.Errorf("lbctl is not running at %s: start its service or container, or \"lbctl run\", "+
			"or say where it is with -c, --socket, --url or LBCTL_SOCKET", c.place)
	case errors.As(err, &request):
		return fmt.Errorf("the daemon did not answer, so the outcome is unknown: %w", request.Err)
	default:
		return err
	}
}

func call[T any](ctx context.Context, c *Client, method, path string, body []byte) (T, error) {
	var out T
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return out, err
	}
	defer func() { _ = answer.Close() }()
	data, err := io.ReadAll(answer) // to its end, so that the connection can be used again
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(data, &out)
	return out, err
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[Out](ctx, c, http.MethodPost, path, body)
}

// Send applies events, and returns once HAProxy has them.
func (c *Client) Send(ctx context.Context, events ...Event) (Applied, error) {
	return post[Applied](ctx, c, "/v1/events", events)
}

// ReportDeploy tells the dashboard of one's progress.
func (c *Client) ReportDeploy(ctx context.Context, progress dashboard.Deploy) error {
	_, err := post[dashboard.Deploy](ctx, c, dashboard.DeploysPath, progress)
	return err
}

// Put replaces an owner's rows with those of a services document, which was read from file.
func (c *Client) Put(ctx context.Context, owner, file, cause string, document []byte) (Applied, error) {
	query := url.Values{"file": {file}, "cause": {cause}}
	return call[Applied](ctx, c, http.MethodPut, "/v1/owners/"+url.PathEscape(owner)+"?"+query.Encode(), document)
}

// Drain sends a drain or a hold, and waits for its outcome.
func (c *Client) Drain(ctx context.Context, event Event, progress func(drain.Result)) (drain.Result, error) {
	body, err := json.Marshal(event)
	if err != nil {
		return drain.Result{}, err
	}
	answer, err := c.open(ctx, http.MethodPost, "/v1/drain", body)
	if err != nil {
		return drain.Result{}, err
	}
	defer func() { _ = answer.Close() }()

	decoder := json.NewDecoder(answer)
	for {
		var update DrainUpdate
		err := decoder.Decode(&update)
		switch {
		case err != nil:
			return drain.Result{}, fmt.Errorf("the drain was begun, but its outcome is unknown: %w", err)
		case update.Error != "":
			return drain.Result{}, errors.New(update.Error)
		case update.Outcome != drain.Pending:
			return update.Result, nil
		}
		progress(update.Result)
	}
}

// Status returns the whole state or, with services, what it has of those and of the whole balancer.
func (c *Client) Status(ctx context.Context, services ...string) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/v1/status?"+url.Values{"service": services}.Encode(), nil)
}

// StatusOnceServing returns the status of a service once so many of its endpoints serve, or after a time.
func (c *Client) StatusOnceServing(ctx context.Context, service string, serving int, wait time.Duration) (Status, error) {
	query := url.Values{"service": {service}, "serving": {fmt.Sprint(serving)}, "wait": {wait.String()}}
	return call[Status](ctx, c, http.MethodGet, "/v1/status?"+query.Encode(), nil)
}

// Endpoints returns the state of some endpoints. It first waits up to wait, if that is not zero, for them to serve.
func (c *Client) Endpoints(ctx context.Context, s lb.Selector, wait time.Duration) ([]lb.EndpointStatus, error) {
	query := selectorQuery(s)
	if wait != 0 {
		query.Set("wait", wait.String())
	}
	return call[[]lb.EndpointStatus](ctx, c, http.MethodGet, "/v1/endpoints?"+query.Encode(), nil)
}

// Traffic asks HAProxy about a service's endpoints.
func (c *Client) Traffic(ctx context.Context, service string) ([]inspect.Traffic, error) {
	return call[[]inspect.Traffic](ctx, c, http.MethodGet, "/v1/traffic?service="+url.QueryEscape(service), nil)
}

// Routes returns the routes in force.
func (c *Client) Routes(ctx context.Context) ([]lb.RouteStatus, error) {
	return call[[]lb.RouteStatus](ctx, c, http.MethodGet, "/v1/routes", nil)
}

// Reload reloads the daemon's HAProxy.
func (c *Client) Reload(ctx context.Context) (lb.HAProxyStatus, error) {
	return call[lb.HAProxyStatus](ctx, c, http.MethodPost, "/v1/reload", nil)
}

// Doctor has the daemon examine itself.
func (c *Client) Doctor(ctx context.Context) ([]doctor.Finding, error) {
	return call[[]doctor.Finding](ctx, c, http.MethodPost, "/v1/doctor", nil)
}

// Backup returns a copy of the state.
func (c *Client) Backup(ctx context.Context) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, http.MethodPost, "/v1/backup", nil)
}

// Restore returns the state to such a copy.
func (c *Client) Restore(ctx context.Context, backup []byte) (Applied, error) {
	return call[Applied](ctx, c, http.MethodPost, "/v1/restore", backup)
}

// Why explains a subject.
func (c *Client) Why(ctx context.Context, q Question) ([]lb.Explanation, error) {
	return call[[]lb.Explanation](ctx, c, http.MethodGet, "/v1/why?"+q.query().Encode(), nil)
}

// Diff returns what a document would change: the config file or, with an owner, that owner's services.
func (c *Client) Diff(ctx context.Context, owner, file string, document []byte) (lb.Preview, error) {
	query := url.Values{"owner": {owner}, "file": {file}}
	return call[lb.Preview](ctx, c, http.MethodPost, "/v1/diff?"+query.Encode(), document)
}

// Retire forgets a member of the fleet.
func (c *Client) Retire(ctx context.Context, member string) (fleet.Status, error) {
	return call[fleet.Status](ctx, c, http.MethodDelete, "/v1/members/"+url.PathEscape(member), nil)
}

// Events calls each for every record that passes a filter. With Follow, it goes on until ctx ends or the daemon stops.
func (c *Client) Events(ctx context.Context, filter Filter, each func(lb.Record)) error {
	answer, err := c.open(ctx, http.MethodGet, "/v1/events?"+filter.query().Encode(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()

	decoder := json.NewDecoder(answer)
	for {
		var record lb.Record
		err := decoder.Decode(&record)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		each(record)
	}
}
