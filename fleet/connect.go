package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// requestLimit bounds each request to etcd.
	requestLimit = 3 * time.Second
	// keepaliveTime is the least that gRPC allows. etcd hangs up on a client that pings more often
	// than every 5 s, or that pings with no stream open, so PermitWithoutStream stays off.
	keepaliveTime = 10 * time.Second
	// stragglerLimit is how much later than the first a server may answer, and still be used.
	stragglerLimit = 300 * time.Millisecond
)

// withDefaults fills in what a config leaves out.
func withDefaults(config clientv3.Config) clientv3.Config {
	config.DialTimeout = cmp.Or(config.DialTimeout, requestLimit)
	config.DialKeepAliveTime = cmp.Or(config.DialKeepAliveTime, keepaliveTime)
	config.DialKeepAliveTimeout = cmp.Or(config.DialKeepAliveTimeout, requestLimit)
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	return config
}

// responsiveServers returns the addresses of the servers that answer a read, or all if none does.
// A client sends requests to its servers in turn, so one that is connected and never answers would fail every session.
func (m *Member) responsiveServers(ctx context.Context) []string {
	all := m.options.Etcd.Endpoints
	if len(all) == 1 {
		return all
	}
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	answered := make([]string, len(all))
	var probes sync.WaitGroup
	for i, address := range all {
		probes.Go(func() {
			if m.answers(ctx, address) {
				answered[i] = address
				time.AfterFunc(stragglerLimit, cancel)
			}
		})
	}
	probes.Wait()

	answered = slices.DeleteFunc(answered, func(address string) bool { return address == "" })
	if len(answered) == 0 {
		return all
	}
	return answered
}

// answers reports whether one server answers a read, for which it needs the quorum.
func (m *Member) answers(ctx context.Context, address string) bool {
	config := m.options.Etcd
	config.Endpoints = []string{address}
	config.Context = ctx
	client, err := clientv3.New(config)
	if err != nil {
		return false
	}
	defer func() { _ = client.Close() }()
	_, err = client.Get(ctx, prefixOf(m.options.Name)+headKey)
	return err == nil
}

// request makes one request within requestLimit. If that passes, it also ends the
// session, whose next requests, watch or lease may be on the same server.
func (s *session) request(ctx context.Context, send func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	err := send(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		wake.Nudge(s.unanswered)
	}
	return err
}

// unreachable names the servers in an error of etcd's.
func (m *Member) unreachable(err error) error {
	return fmt.Errorf("etcd at %s: %s", strings.Join(m.options.Etcd.Endpoints, ", "), describeError(err))
}

func describeError(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer, or it has no quorum"
	}
	return err.Error()
}
