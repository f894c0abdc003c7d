package fleet_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A tap is on a member's watches. It tells which server the last one is on, and can silence that one for good.
type tap struct{ last atomic.Pointer[tappedWatch] }

type tappedWatch struct {
	grpc.ClientStream
	silent atomic.Bool
}

func (w *tappedWatch) RecvMsg(message any) error {
	for {
		err := w.ClientStream.RecvMsg(message)
		if err != nil || !w.silent.Load() {
			return err
		}
	}
}

func (m *member) tap() *tap {
	var t tap
	intercept := func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, options...)
		if err != nil || !strings.HasSuffix(method, "/Watch") {
			return stream, err
		}
		watch := &tappedWatch{ClientStream: stream}
		t.last.Store(watch)
		return watch, nil
	}
	m.options.Etcd.DialOptions = []grpc.DialOption{grpc.WithChainStreamInterceptor(intercept)}
	return &t
}

func (t *tap) isOn(etcd *testbed.Etcd) bool {
	server, _ := peer.FromContext(t.last.Load().Context())
	return etcd.URL == "http://"+server.Addr.String()
}

// joinOn joins a member that knows every server, until its watch happens to be on the given one.
func joinOn(t *testing.T, cluster []*testbed.Etcd, server *testbed.Etcd, name string) *member {
	m := newMember(t, server, name)
	m.options.Etcd.Endpoints = []string{cluster[0].URL, cluster[1].URL, cluster[2].URL}
	testbed.Eventually(t, "the watch is on "+server.URL, func() bool {
		watches := m.tap()
		m.join()
		testbed.Eventually(t, "it watches", func() bool { return watches.last.Load() != nil })
		if watches.isOn(server) {
			return true
		}
		m.leave()
		return false
	})
	return m
}

// makes requires that a change is made, though a member that is reconnecting may not confirm it.
func (m *member) makes(ev lb.Event) {
	m.t.Helper()
	if err := m.apply(ev); err != nil {
		require.ErrorContains(m.t, err, "the change is made")
	}
}

func TestMembersLeaveAFrozenServer(t *testing.T) {
	t.Parallel()
	for role, index := range map[string]int{"leader": 0, "follower": 1} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			cluster := testbed.StartEtcdCluster(t)
			frozen := cluster[index]
			reader := joinOn(t, cluster, frozen, "reader")
			writer := joinOn(t, cluster, frozen, "writer")
			healthy := newMember(t, cluster[2], "healthy").join()
			stranded := newMember(t, frozen, "stranded").join()
			agree(t, reader, writer, healthy, stranded)

			thaw := frozen.Freeze(t)
			writer.makes(add("a", 2))
			healthy.makes(add("b", 3))
			agree(t, healthy, reader, writer)
			assert.Contains(t, reader.state(), "shop/a of api at 127.0.0.1:2 weight 100 serving")
			assert.Contains(t, reader.state(), "shop/b of api at 127.0.0.1:3 weight 100 serving")
			stranded.problem(fleet.ProblemFleetFailing, "etcd at "+frozen.URL)

			thaw()
			agree(t, healthy, reader, writer, stranded)
		})
	}
}

func TestAStuckWatchIsNoticedThoughTheLeaseRenews(t *testing.T) {
	etcd, _ := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	deaf := newMember(t, etcd, "deaf")
	watches := deaf.tap()
	agree(t, one, deaf.join())
	require.NoError(t, deaf.apply(add("a", 2)))

	watches.last.Load().silent.Store(true)
	require.NoError(t, one.apply(add("b", 3)))
	assert.Contains(t, fmt.Sprint(deaf.state()), "shop/b")
	agree(t, one, deaf)
}

func TestAStuckWatchIsNoticedThoughTheLogStandsStill(t *testing.T) {
	etcd, client := startEtcd(t)
	const key = "/lbctl/edge/live/other"
	newMember(t, etcd, "other").join().leave()
	deaf := newMember(t, etcd, "deaf")
	watches := deaf.tap()
	agree(t, deaf.join())
	hearsOther := func() bool {
		return slices.ContainsFunc(deaf.Status().Members, func(s fleet.MemberStatus) bool { return s.Name == "other" && s.Live })
	}
	testbed.Eventually(t, "it has told of its health", func() bool { return deaf.Status().Members[0].Ready })
	_, err := client.Put(t.Context(), key, `{"format": 1, "value": {"process": "p"}}`)
	require.NoError(t, err)
	testbed.Eventually(t, "it hears the other", hearsOther)

	watches.last.Load().silent.Store(true)
	_, err = client.Delete(t.Context(), key)
	require.NoError(t, err)
	deaf.problem(fleet.ProblemMemberUnheard, "lbctl retire other")
}

// A server whose disk has stalled takes connections and answers pings, and no request.
func TestAServerThatTakesRequestsAndNeverAnswersIsLeftOut(t *testing.T) {
	etcd, _ := startEtcd(t)
	stalled := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		<-stream.Context().Done()
		return stream.Context().Err()
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
	require.NoError(t, err)
	go func() { _ = stalled.Serve(listener) }()
	t.Cleanup(stalled.Stop)

	m := newMember(t, etcd, "one")
	m.options.Etcd = clientv3.Config{Endpoints: []string{"http://" + listener.Addr().String(), etcd.URL}}
	require.NoError(t, m.join().apply(add("a", 2)))
}

func TestAWriteThatIsCutShortIsSaidToBeUncertain(t *testing.T) {
	etcd, _ := startEtcd(t)
	m := newMember(t, etcd, "one")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var armed atomic.Bool
	m.options.Etcd.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(func(
		call context.Context, method string, request, reply any, conn *grpc.ClientConn, send grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if armed.Load() && strings.Contains(fmt.Sprint(request), "/log/") {
			cancel()
			return context.Canceled
		}
		return send(call, method, request, reply, conn, options...)
	})}
	require.NoError(t, m.join().apply(add("a", 2)))
	armed.Store(true)
	_, err := m.Apply(ctx, add("b", 3))
	require.ErrorIs(t, err, fleet.ErrUnconfirmed)
	require.ErrorContains(t, err, "may or may not have been made")
}
