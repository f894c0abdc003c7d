package consul_test

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/consul"
	"github.com/lbctl/lbctl/source/dns"
)

func TestMain(m *testing.M) {
	testbed.Isolate()
	goleak.VerifyTestMain(m)
}

// An agent is a real Consul, which keeps nothing through a restart.
type agent struct {
	*testbed.Server
	*api.Client
	t       *testing.T
	address string
}

const rootToken = "root-token"

func startAgent(t *testing.T, node string, hcl ...string) *agent {
	testbed.NeedIsolated(t, "consul")
	ip := testbed.IP()
	a := &agent{t: t, address: ip + ":8500"}
	config := api.DefaultNonPooledConfig()
	config.Address = a.address
	config.Token = rootToken
	a.Client, _ = api.NewClient(config)
	a.Server = testbed.StartServer(t, func() bool {
		nodes, _, _ := a.Catalog().Nodes(nil)
		return len(nodes) > 0 && nodes[0].TaggedAddresses["lan"] != ""
	}, "consul", "agent", "-dev", "-log-level=warn", "-node="+node, "-bind="+ip, "-client="+ip, "-grpc-port=-1",
		"-hcl", "disable_update_check=true\n"+strings.Join(hcl, "\n"))
	return a
}

func registration(app *testbed.App, tags ...string) *api.AgentServiceRegistration {
	host, port, _ := net.SplitHostPort(app.Address)
	number, _ := strconv.Atoi(port)
	return &api.AgentServiceRegistration{
		ID: app.Name, Name: "shop", Address: host, Port: number,
		Tags: append([]string{"v1", "lbctl.service=shop", "lbctl.listener=web", "lbctl.health.type=none"}, tags...),
	}
}

func (a *agent) register(r *api.AgentServiceRegistration) {
	require.NoError(a.t, a.Agent().ServiceRegister(r))
}

func (a *agent) source(name string) lb.Source {
	return consul.New(name, consul.Options{Address: a.address})
}

func apps(t *testing.T) (a, b, c *testbed.App) {
	t.Parallel()
	return testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
}

func TestInstancesFollowTheirChecksWeightsAndMaintenance(t *testing.T) {
	a, b, c := apps(t)
	agent := startAgent(t, "n1")
	checked := registration(b)
	checked.Check = &api.AgentServiceCheck{TTL: "1h", Name: "alive"}
	checked.Weights = &api.AgentWeights{Passing: 1000, Warning: 500}
	meshed := registration(a)
	meshed.Connect = &api.AgentServiceConnect{SidecarService: &api.AgentServiceRegistration{}}
	agent.register(meshed)
	agent.register(checked)
	agent.register(registration(c, "lbctl.weight=heavy"))
	front := testbed.Run(t, lb.Config{Sources: []lb.Source{agent.source("dc1")}})
	front.AwaitAnswering("a")
	assert.Len(t, front.Status().Services[0].Endpoints, 2, "the sidecar is no endpoint")
	assert.Equal(t, lb.Starting, front.Endpoint("shop/b:n1").State)
	assert.Equal(t, `from dc1: lbctl.weight: "heavy" is not a number from 1 to 256`, front.AwaitProblem(lb.ProblemRejected).Message)

	weigh := func(status string, weight int) {
		require.NoError(t, agent.Agent().UpdateTTL("service:b", "", status))
		front.Await(lb.Serving, "shop/b:n1")
		testbed.Eventually(t, "the weight is scaled", func() bool { return front.Endpoint("shop/b:n1").Weight == weight })
	}
	weigh(api.HealthPassing, 256)
	weigh(api.HealthWarning, 128)
	assert.Equal(t, 1, front.Endpoint("shop/a:n1").Weight)
	assert.Equal(t, "n1", front.Endpoint("shop/a:n1").Node)

	require.NoError(t, agent.Agent().EnableServiceMaintenance("b", "new disk"))
	front.Await(lb.Drained, "shop/b:n1")
	assert.Contains(t, front.Endpoint("shop/b:n1").Reason, "in maintenance: new disk")
	assert.Zero(t, front.Endpoint("shop/b:n1").RejoinAt)
	assert.Equal(t, []string{"a"}, front.Answering())
	require.NoError(t, agent.Agent().DisableServiceMaintenance("b"))
	front.Await(lb.Serving, "shop/b:n1")

	require.NoError(t, agent.Agent().EnableNodeMaintenance("reboot"))
	front.Await(lb.Drained, "shop/a:n1", "shop/b:n1")
	require.NoError(t, agent.Agent().DisableNodeMaintenance())
	require.NoError(t, agent.Agent().UpdateTTL("service:b", "", api.HealthCritical))
	front.AwaitAnswering("a")

	agent.register(registration(a, "lbctl.maxconn=many"))
	testbed.Eventually(t, "the tag is reported", func() bool { return len(front.Problems(lb.ProblemRejected)) == 2 })
	assert.Equal(t, []string{"a"}, front.Answering(), "its last good tags stay")
	agent.register(registration(a, "lbctl.alow=10.0.0.0/8"))
	front.AwaitAnswering("503")
}

func TestARestartWithNoDataDropsNoTraffic(t *testing.T) {
	a, b, c := apps(t)
	agent := startAgent(t, "n1")
	for range 20 { // so that the index falls
		agent.register(registration(c))
		require.NoError(t, agent.Agent().ServiceDeregister("c"))
	}
	agent.register(registration(a))
	agent.register(registration(b))
	front := testbed.Run(t, lb.Config{Sources: []lb.Source{agent.source("dc1")}, SourceOptions: map[string]lb.SourceOptions{"dc1": {EmptyGrace: time.Hour}}})
	front.AwaitAnswering("a", "b")

	stop := front.Load()
	agent.Kill()
	front.AwaitProblem(lb.ProblemSourceFailing)
	agent.Start()
	testbed.Eventually(t, "the empty answer has been seen", func() bool { return !front.Status().Sources[0].GraceUntil.IsZero() })
	agent.register(registration(c))
	front.AwaitAnswering("a", "b", "c")
	stop()
	assert.Empty(t, front.Status().Problems)
}

func TestTwoSourcesNeverRemoveEachOthersEndpoints(t *testing.T) {
	a, b, c := apps(t)
	east, west := startAgent(t, "n1"), startAgent(t, "n1")
	twin := registration(b)
	twin.ID = "a"
	east.register(registration(a))
	west.register(twin)
	front := testbed.Run(t, lb.Config{Sources: []lb.Source{east.source("east"), west.source("west")}})
	front.AwaitAnswering("a", "b")
	east.register(registration(c))
	front.AwaitAnswering("a", "b", "c")
	require.NoError(t, east.Agent().ServiceDeregister("a"))
	require.NoError(t, east.Agent().ServiceDeregister("c"))
	front.AwaitAnswering("b")
	for _, r := range front.Records(lb.KindRemoved) {
		assert.Equal(t, "east", r.Owner)
	}
	assert.Empty(t, front.Status().Problems)
}

// A tally counts the requests that are open at once, and their methods.
type tally struct {
	http.RoundTripper
	mu         sync.Mutex
	open, most int
	methods    map[string]bool
}

func (t *tally) RoundTrip(r *http.Request) (*http.Response, error) {
	add := func(n int) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.open += n
		t.most = max(t.most, t.open)
		t.methods[r.Method] = true
	}
	add(1)
	defer add(-1)
	return t.RoundTripper.RoundTrip(r)
}

func TestFiveHundredServicesTakeFewConnectionsAndNoWrites(t *testing.T) {
	a, b, _ := apps(t)
	agent := startAgent(t, "n1")
	put := func(app *testbed.App, i int) {
		r := registration(app)
		_, err := agent.Catalog().Register(&api.CatalogRegistration{Node: "far", Address: r.Address, Service: &api.AgentService{
			ID: fmt.Sprint("s", i), Service: fmt.Sprint("s", i), Address: r.Address, Port: r.Port,
			Tags: []string{fmt.Sprint("lbctl.service=s", i), fmt.Sprintf("lbctl.host=s%d.test", i), "lbctl.health.type=none"},
		}}, nil)
		require.NoError(t, err)
	}
	for i := range 500 {
		put(a, i)
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	t.Cleanup(transport.CloseIdleConnections)
	requests := &tally{RoundTripper: transport, methods: map[string]bool{}}
	client, err := api.NewClient(&api.Config{Address: agent.address, HttpClient: &http.Client{Transport: requests}})
	require.NoError(t, err)
	front := testbed.Run(t, lb.Config{Sources: []lb.Source{consul.New("dc1", consul.Options{Client: client})}})
	testbed.Eventually(t, "the last service answers", func() bool { return front.Who("s499.test", "/") == "a" })
	put(b, 250)
	testbed.Eventually(t, "a change is seen", func() bool { return front.Who("s250.test", "/") == "b" })
	front.Stop()
	assert.Len(t, front.Status().Services, 500)
	assert.LessOrEqual(t, requests.most, 11)
	assert.Equal(t, map[string]bool{http.MethodGet: true}, requests.methods)
}

func TestTokenTLSAndDatacenter(t *testing.T) {
	a, _, _ := apps(t)
	dir := testbed.Dir(t)
	cert := testbed.NewCert(t, "consul", "localhost")
	testbed.Write(t, dir+"/cert.pem", cert.Chain)
	testbed.Write(t, dir+"/key.pem", cert.Key)
	_, port, _ := net.SplitHostPort(testbed.Address())
	agent := startAgent(t, "n1", `datacenter="east"`, fmt.Sprintf(`cert_file=%q key_file=%q ports{https=%s} addresses{https="127.0.0.1"}`, dir+"/cert.pem", dir+"/key.pem", port),
		fmt.Sprintf(`primary_datacenter="east" acl{enabled=true default_policy="deny" tokens{master=%q agent=%[1]q}}`, rootToken))
	agent.register(registration(a))

	testbed.Write(t, dir+"/token", " \n")
	options := consul.Options{Address: "localhost:" + port, CAFile: dir + "/cert.pem", TokenFile: dir + "/token", Datacenter: "east"}
	front := testbed.Run(t, lb.Config{Sources: []lb.Source{consul.New("dc1", options)}})
	assert.Equal(t, "the token file "+dir+"/token is empty", front.AwaitProblem(lb.ProblemSourceFailing).Message)
	testbed.Write(t, dir+"/token", "wrong\n")
	testbed.Eventually(t, "the token is refused", func() bool { return strings.Contains(front.Status().Sources[0].Error, "ACL not found") })
	testbed.Write(t, dir+"/token", rootToken+"\n")
	front.AwaitAnswering("a")

	options.Datacenter = "west"
	front.Config.Sources = []lb.Source{consul.New("dc1", options)}
	front.Live(front.ConfigureContext(t.Context(), front.Config))
	assert.Contains(t, front.AwaitProblem(lb.ProblemSourceFailing).Message, "No path to datacenter")
	assert.Equal(t, []string{"a"}, front.Answering())
}

func TestAnEmptyTokenFileInTheEnvironmentIsAFailure(t *testing.T) {
	file := testbed.Dir(t) + "/token"
	testbed.Write(t, file, "")
	t.Setenv(api.HTTPTokenFileEnvName, file)
	t.Setenv(api.HTTPTokenEnvName, "")
	err := consul.New("dc1", consul.Options{Address: testbed.Address()}).Run(t.Context(), lb.Sink{})
	require.EqualError(t, err, "the token file "+file+" is empty")
}

func TestRepeatedTagsAddUpOrAreRefused(t *testing.T) {
	a, b, c := apps(t)
	agent := startAgent(t, "n1")
	agent.register(registration(a, "lbctl.host=a.test", "lbctl.host=b.test", "lbctl.allow=127.0.0.0/8", "lbctl.allow=192.0.2.0/24"))
	agent.register(registration(b, "lbctl.allow=192.0.2.0/24", "lbctl.allow=127.0.0.0/8", "lbctl.host=b.test", "lbctl.host=a.test"))
	agent.register(registration(c, "lbctl.weight=7", "lbctl.weight=5"))
	front := testbed.Run(t, lb.Config{Sources: []lb.Source{agent.source("dc1")}})
	for _, host := range []string{"a.test", "b.test"} {
		for _, name := range []string{"a", "b"} {
			testbed.Eventually(t, name+" answers for "+host, func() bool { return front.Who(host, "/") == name })
		}
	}
	problems := front.Problems(lb.ProblemRejected)
	require.Len(t, problems, 1, "the order of tags makes no difference between a and b")
	assert.Equal(t, `from dc1: lbctl.weight: takes one value, and is given both "5" and "7"`, problems[0].Message)
	assert.Empty(t, front.Endpoint("shop/c:n1").ID)
}

// Consul cuts an answer over UDP to fit, and does not set TC.
func TestTheDNSSourceGetsEveryInstanceFromConsul(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, "n1")
	const instances = 100
	for i := range instances {
		agent.register(&api.AgentServiceRegistration{ID: fmt.Sprint(i), Name: "big", Address: fmt.Sprint("127.9.9.", i+1), Port: 1})
	}
	unchecked := lb.Health{Type: lb.HealthNone}
	front := testbed.Run(t, lb.Config{
		Services: []lb.Service{{Name: "by-a", Health: unchecked}, {Name: "by-srv", Health: unchecked}},
		Sources: []lb.Source{dns.New("names", dns.Options{
			Servers: []string{strings.Replace(agent.address, ":8500", ":8600", 1)},
			Records: []dns.Record{{Service: "by-a", Name: "big.service.consul", Port: 1}, {Service: "by-srv", Name: "big.service.consul"}},
		})},
	})
	testbed.Eventually(t, "both have an answer", func() bool {
		s := front.Status().Sources[0]
		return !s.LastSync.IsZero() && s.Error == ""
	})
	for _, service := range front.Status().Services {
		assert.Equal(t, instances, len(service.Endpoints), service.Name) //nolint:testifylint // Len would print them all
	}
}
