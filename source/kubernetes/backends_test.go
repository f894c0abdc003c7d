package kubernetes_test

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	fakecache "k8s.io/client-go/tools/cache/testing"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// A rig has Backends on informers that need no API server. Its cluster has the Services "shop" and "blog", with one pod each.
type rig struct {
	*lbtest.Balancer
	*kubernetes.Backends
	t                *testing.T
	services, slices *fakecache.FakeControllerSource
}

const shopPod, blogPod = "10.0.0.1:8080", "10.0.0.2:8080"

func runInformer(t *testing.T, kind runtime.Object) (*fakecache.FakeControllerSource, cache.SharedInformer) {
	source := fakecache.NewFakeControllerSource()
	informer := cache.NewSharedInformer(source, kind, 0)
	go informer.RunWithContext(t.Context())
	t.Cleanup(source.Shutdown)
	return source, informer
}

func newRig(t *testing.T, edit func(*kubernetes.BackendOptions)) rig {
	r := rig{t: t}
	var services, endpointSlices cache.SharedInformer
	r.services, services = runInformer(t, &corev1.Service{})
	r.slices, endpointSlices = runInformer(t, &discoveryv1.EndpointSlice{})
	options := kubernetes.BackendOptions{Services: services, EndpointSlices: endpointSlices}
	for name, ip := range map[string]string{"shop": "10.0.0.1", "blog": "10.0.0.2"} {
		r.services.Add(serviceOf(name, 80))
		r.slices.Add(sliceOf(name, ip))
	}
	testbed.Eventually(t, "the informers have the objects", func() bool {
		return len(services.GetStore().List()) == 2 && len(endpointSlices.GetStore().List()) == 2
	})
	if edit != nil {
		edit(&options)
	}
	r.Backends = kubernetes.NewBackends("mine", options)
	r.Balancer = lbtest.New(t, lb.Config{Sources: []lb.Source{r.Backends}})
	return r
}

func serviceOf(name string, httpPort int32) *corev1.Service {
	ports := []corev1.ServicePort{{Name: "http", Port: httpPort}, {Name: "admin", Port: 90}}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: corev1.ServiceSpec{Ports: ports}}
}

func sliceOf(name, ip string) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}, {Name: new("admin"), Port: new(int32(9090))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{ip}}},
	}
}

// backend leads HOST.test to a Service. Its route has the host as its ID.
func backend(name, host, service, port string) kubernetes.Backend {
	routes := []lb.Route{{ID: host, Host: host + ".test"}}
	return kubernetes.Backend{Service: lb.Service{Name: name, Routes: routes}, Namespace: "default", Name: service, Port: port}
}

func only(backends ...kubernetes.Backend) kubernetes.Desired {
	return kubernetes.Desired{Backends: backends}
}

func (r rig) live(revision lb.Revision, err error) {
	r.t.Helper()
	require.NoError(r.t, err)
	require.NoError(r.t, r.Wait(testbed.Context(r.t), revision))
}

// reply returns the addresses that a request for HOST.test could go to, or else the status.
func (r rig) reply(host string) string {
	answer := r.Do(httptest.NewRequestWithContext(r.t.Context(), "GET", "http://"+host+".test/", nil))
	if answer.Request == nil {
		return fmt.Sprint(answer.Status)
	}
	return strings.Join(answer.Addresses, " ")
}

func (r rig) reasons() map[string]lb.Reason {
	reasons := map[string]lb.Reason{}
	for _, p := range r.Problems() {
		reasons[p.Route] = p.Reason
	}
	return reasons
}

func TestOneObjectIsSetAndDeletedByItself(t *testing.T) {
	r, ctx := newRig(t, nil), testbed.Context(t)
	_, err := r.SetObject(ctx, "a", only(backend("a", "a", "shop", "http")))
	require.ErrorContains(t, err, "call ReplaceObjects first")
	assert.Zero(t, r.Status().Sources[0].LastSync)

	r.live(r.ReplaceObjects(ctx, map[string]kubernetes.Desired{"a": only(backend("a", "a", "shop", "http"))}))
	r.live(r.SetObject(ctx, "b", only(backend("b", "b", "blog", "http"))))
	assert.Equal(t, []string{shopPod, blogPod}, []string{r.reply("a"), r.reply("b")})
	r.live(r.SetObject(ctx, "a", only(backend("a", "c", "shop", "http"))))
	r.live(r.DeleteObject(ctx, "b"))
	r.live(r.DeleteObject(ctx, "never set"))
	assert.Equal(t, []string{"404", "404", shopPod}, []string{r.reply("a"), r.reply("b"), r.reply("c")})

	r.slices.Modify(sliceOf("shop", "10.0.0.3"))
	r.Await("http://c.test/", "10.0.0.3:8080")
	r.slices.Delete(sliceOf("shop", "10.0.0.3"))
	r.Await("http://c.test/")
	assert.Equal(t, map[string]lb.Reason{"c": lb.ReasonServiceNotFound}, r.reasons())
}

func TestObjectsMayShareACertificate(t *testing.T) {
	r := newRig(t, nil)
	shared := kubernetes.Desired{Certificates: []lb.Certificate{{Name: "default/tls", PEM: testbed.NewCert(t, "shared", "a.test").PEM()}}}
	r.live(r.ReplaceObjects(testbed.Context(t), map[string]kubernetes.Desired{"a": shared, "b": shared}))
	assert.Empty(t, r.Problems())
	r.live(r.DeleteObject(testbed.Context(t), "a"))
	assert.Len(t, r.Status().Certificates, 1)
}

func TestAPortIsFoundByItsNumber(t *testing.T) {
	r := newRig(t, nil)
	desired := only(backend("a", "a", "shop", "80"), backend("b", "b", "shop", "90"), backend("c", "c", "shop", "81"))
	r.live(r.Replace(testbed.Context(t), desired))
	assert.Equal(t, []string{shopPod, "10.0.0.1:9090", "503"}, []string{r.reply("a"), r.reply("b"), r.reply("c")})
	assert.Equal(t, map[string]lb.Reason{"c": lb.ReasonPortNotFound}, r.reasons())

	r.services.Modify(serviceOf("shop", 81))
	r.Await("http://c.test/", shopPod)
	assert.Equal(t, "503", r.reply("a"))

	r = newRig(t, func(o *kubernetes.BackendOptions) { o.Services = nil })
	r.live(r.Replace(testbed.Context(t), only(backend("a", "a", "shop", "80"), backend("b", "b", "blog", "http"))))
	assert.Equal(t, []string{"503", blogPod}, []string{r.reply("a"), r.reply("b")})
	assert.Contains(t, r.Problems()[0].Message, "needs BackendOptions.Services")
}

func TestJoiningMovesNoRestrictionAndLosesNone(t *testing.T) {
	// Each part is for a.test or b.test, and the first is the older. No test's client is on the allow-list.
	type part struct {
		service string
		edit    func(*lb.Service)
	}
	open := func(*lb.Service) {}
	allow := func(s *lb.Service) { s.Allow = []string{"10.9.9.9"} }
	allowOnRoute := func(s *lb.Service) { s.Routes[0].Allow = []string{"10.9.9.9"} }
	onlyPods := func(s *lb.Service) { s.Routes = nil }
	twoLimits := func(s *lb.Service) {
		s.RateLimit, s.Routes[0].RateLimit = &lb.RateLimit{Requests: 9}, &lb.RateLimit{Requests: 9, Header: "X-Key"}
	}
	stripAndRewrite := func(s *lb.Service) { s.StripPrefix, s.Routes[0].Rewrite.Prefix = true, "/v1" }
	balance := func(b lb.Balance) func(*lb.Service) { return func(s *lb.Service) { s.Balance = b } }
	for name, tc := range map[string]struct {
		a, b     part
		replies  []string
		conflict bool
	}{
		"the same pods, the first restricted":   {part{"shop", allow}, part{"shop", open}, []string{"403", shopPod}, false},
		"the same pods, the second restricted":  {part{"shop", open}, part{"shop", allow}, []string{shopPod, "403"}, false},
		"the same pods, both restricted":        {part{"shop", allow}, part{"shop", allow}, []string{"403", "403"}, false},
		"other pods, both open":                 {part{"shop", open}, part{"blog", open}, []string{shopPod + " " + blogPod, shopPod + " " + blogPod}, false},
		"other pods, the first restricted":      {part{"shop", allow}, part{"blog", open}, []string{"403", "404"}, true},
		"other pods, the second restricted":     {part{"shop", open}, part{"blog", allow}, []string{shopPod, "403"}, true},
		"other pods, a route restricted":        {part{"shop", open}, part{"blog", allowOnRoute}, []string{shopPod, "403"}, true},
		"other pods, the same restriction":      {part{"shop", allow}, part{"blog", allow}, []string{"403", "403"}, false},
		"two allow-lists":                       {part{"shop", func(s *lb.Service) { s.Allow = []string{"192.0.2.1"} }}, part{"shop", allow}, []string{shopPod, "403"}, true},
		"another layer":                         {part{"shop", open}, part{"shop", func(s *lb.Service) { s.Protocol = lb.TCP }}, []string{shopPod, "404"}, true},
		"two limits that cannot be one route's": {part{"shop", twoLimits}, part{"shop", open}, []string{shopPod, "404"}, true},
		"a strip under a rewrite":               {part{"shop", stripAndRewrite}, part{"shop", open}, []string{shopPod, shopPod}, false},
		"more pods behind a restriction":        {part{"shop", allow}, part{"blog", onlyPods}, []string{"403", "404"}, false},
		"other settings":                        {part{"shop", balance(lb.LeastConn)}, part{"blog", balance(lb.HashURI)}, []string{shopPod, "404"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := backend("joined", "a", tc.a.service, "http"), backend("joined", "b", tc.b.service, "http")
			a.Service.Routes[0].Created = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
			b.Service.Routes[0].Created = time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)
			tc.a.edit(&a.Service)
			tc.b.edit(&b.Service)

			r := newRig(t, nil)
			r.live(r.ReplaceObjects(testbed.Context(t), map[string]kubernetes.Desired{"2": only(a), "1": only(b)}))
			got := []string{r.reply("a"), r.reply("b")}
			assert.Equal(t, tc.replies, got)
			if tc.conflict {
				assert.Equal(t, map[string]lb.Reason{"b": lb.ReasonConflict}, r.reasons())
				assert.Contains(t, fmt.Sprint(r.Status().Problems), "give one of them another name")
			} else {
				assert.Empty(t, r.Problems())
			}
		})
	}
}

func TestABackendThatIsLeftOutOpensNothingAndClosesNothingOfAnothers(t *testing.T) {
	restricted := func(b kubernetes.Backend) kubernetes.Backend {
		b.Service.Allow = []string{"10.9.9.9"}
		return b
	}
	open := backend("joined", "a", "shop", "http")
	admin := restricted(backend("joined", "a", "blog", "http"))
	admin.Service.Routes[0].Path = "/admin"
	routeless := restricted(backend("joined", "b", "shop", "http"))
	routeless.Service.Routes = nil
	invalid := backend("joined", "b", "shop", "http")
	invalid.Service.Balance = "bogus"
	splitter := backend("splitter", "c", "", "")
	splitter.Service.Routes[0].Split = []lb.Share{{Service: "joined", Weight: 1}}

	for name, tc := range map[string]struct {
		desired   kubernetes.Desired
		url, want string
	}{
		"its path":                {only(open, admin), "a.test/admin", "403"},
		"with no routes":          {only(routeless, open), "a.test/", "200"},
		"with a bad setting":      {only(open, invalid), "a.test/", "200"},
		"a split to a restricted": {only(restricted(open), backend("joined", "b", "shop", "http"), splitter), "c.test/", "403"},
	} {
		r := newRig(t, nil)
		r.live(r.Replace(testbed.Context(t), tc.desired))
		answer := r.Do(httptest.NewRequestWithContext(t.Context(), "GET", "http://"+tc.url, nil))
		assert.Equal(t, tc.want, fmt.Sprint(answer.Status), name)
		assert.Contains(t, slices.Collect(maps.Values(r.reasons())), lb.ReasonConflict, name)
	}
}

func TestServicesThatNeverSyncHoldUpOnlyThePortsNumbers(t *testing.T) {
	neverRun := cache.NewSharedInformer(fakecache.NewFakeControllerSource(), &corev1.Service{}, 0)
	r := newRig(t, func(o *kubernetes.BackendOptions) { o.Services = neverRun })
	r.live(r.Replace(testbed.Context(t), only(backend("a", "a", "shop", "80"), backend("b", "b", "blog", "http"))))
	assert.Equal(t, []string{"503", blogPod}, []string{r.reply("a"), r.reply("b")})
	assert.Contains(t, r.Problems()[0].Message, "have not synced")
}

func TestAWrongClientOrInformerIsNamed(t *testing.T) {
	for want, edit := range map[string]func(*kubernetes.BackendOptions){
		"as a fake clientset's is":                     func(o *kubernetes.BackendOptions) { *o = kubernetes.BackendOptions{Client: (*rest.RESTClient)(nil)} },
		"is to have *v1.EndpointSlice has *v1.Service": func(o *kubernetes.BackendOptions) { o.EndpointSlices = o.Services },
	} {
		r := newRig(t, edit)
		testbed.Eventually(t, "the source fails", func() bool { return r.Status().Sources[0].Error != "" })
		assert.Contains(t, r.Status().Sources[0].Error, want)
	}
}

func TestOfTwoThatClashTheEarlierKeyWins(t *testing.T) {
	x, y := testbed.NewCert(t, "x", "x.test").PEM(), testbed.NewCert(t, "y", "y.test").PEM()
	for _, c := range []struct{ firstPEM, laterPEM, host, firstListener, laterListener string }{
		{x, y, "x.test", "m", "n"},
		{y, x, "y.test", "n", "m"},
	} {
		r := newRig(t, nil)
		r.live(r.ReplaceObjects(testbed.Context(t), map[string]kubernetes.Desired{
			"a": {Certificates: []lb.Certificate{{Name: "tls", PEM: c.firstPEM}}},
			"b": {Certificates: []lb.Certificate{{Name: "tls", PEM: c.laterPEM}}},
			"c": {Listeners: []lb.Listener{{Name: c.firstListener, Bind: "8081"}}},
			"d": {Listeners: []lb.Listener{{Name: c.laterListener, Bind: "8081"}}},
		}))

		var rejected []string
		for _, p := range r.Status().Problems {
			rejected = append(rejected, p.Subject)
		}
		assert.Contains(t, rejected, "listener "+c.laterListener)
		assert.Equal(t, []string{c.host}, r.Status().Certificates[0].Hosts)
	}
}

func TestARejectedServiceIsTriedAgainOnceTheSettingsChange(t *testing.T) {
	r, ctx := newRig(t, nil), testbed.Context(t)
	withSnippet, onExtra := backend("a", "a", "shop", "http"), backend("b", "b", "blog", "http")
	withSnippet.Service.Snippet = "http-request set-header X-A b"
	onExtra.Service.Routes[0].Listener = "extra"
	r.live(r.ReplaceObjects(ctx, map[string]kubernetes.Desired{"a": only(withSnippet), "b": only(onExtra)}))
	require.Len(t, r.Problems(), 2)

	r.live(r.Owner("other").ReplaceContext(ctx, lb.Snapshot{Listeners: []lb.Listener{{Name: "extra", Bind: "8081"}}}))
	r.live(r.SetObject(ctx, "c", only(backend("c", "c", "blog", "http"))))
	assert.Len(t, r.Problems(), 1)

	r.live(r.ConfigureContext(ctx, lb.Config{
		Sources:       []lb.Source{r.Backends},
		SourceOptions: map[string]lb.SourceOptions{"mine": {AllowSnippets: true}},
		Listeners:     []lb.Listener{{Name: "web", Bind: "80"}},
		StateDir:      "/lbtest",
		HAProxy:       lb.HAProxy{KeepRunning: true},
	}))
	r.live(r.DeleteObject(ctx, "c"))
	assert.Empty(t, r.Problems())
	assert.Equal(t, shopPod, r.reply("a"))
}

func TestTheProblemOfABadNameGoesWithItsObject(t *testing.T) {
	r, ctx := newRig(t, nil), testbed.Context(t)
	r.live(r.ReplaceObjects(ctx, map[string]kubernetes.Desired{"a": only(backend("a", "a", "shop", "http"))}))
	for _, name := range []string{strings.Repeat("n", 260), "shop\n"} {
		for _, host := range []string{"b", "c"} {
			r.live(r.SetObject(ctx, "b", only(backend(name, host, "blog", "http"))))
			assert.Len(t, r.Problems(), 1)
		}
		r.live(r.DeleteObject(ctx, "b"))
		assert.Empty(t, r.Problems())
	}
}
