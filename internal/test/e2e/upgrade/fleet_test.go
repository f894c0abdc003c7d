package upgrade_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A member is a site on a host of its own, with the config of examples/fleet.
type member struct {
	*e2e.Site
	host testbed.Host
}

func (m member) boot() {
	command := m.host.In("lbctl", "run", "-c", m.Path("lbctl.yaml"))
	m.Daemon = testbed.Launch(m.T, exec.Command(command[0], command[1:]...)) //nolint:noctx // Launch ends it
	testbed.Eventually(m.T, "the member is ready", func() bool { return m.Status().Ready })
}

// TestFleet has three members and three etcd servers, each in a network namespace. All three
// members are under load from first to last, with HAProxy's retries off, and no request may fail.
func TestFleet(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "etcd", "keepalived", "curl")
	testbed.Bridge(t, "10.50.2.1", "10.50.2.2", "10.50.2.3")
	ips := []string{"10.50.1.1", "10.50.1.2", "10.50.1.3"}
	var servers []*testbed.Etcd
	var hosts []testbed.Host
	for i, ip := range ips {
		hosts = append(hosts, testbed.NewHost(t, ip))
		server := testbed.StartServer(t, func() bool { return true }, hosts[i].In(testbed.EtcdCommand(testbed.Dir(t)+"/etcd", ip, ips...)...)...)
		servers = append(servers, &testbed.Etcd{Server: server, URL: "http://" + ip + ":2379"})
	}
	var members []member
	for i := range 3 {
		m := member{Site: &e2e.Site{Dir: testbed.Dir(t)}, host: testbed.NewHost(t, fmt.Sprint("10.50.0.", i+1))}
		m.Front = testbed.Front{T: t, Address: m.host.IP + ":80"}
		testbed.Write(t, m.Path("lbctl.yaml"), strings.NewReplacer("/var/lib/lbctl", ".lbctl", "lb-1", fmt.Sprint("lb-", i+1), "/healthz}", "/healthz, interval: 500ms, timeout: 5s}").Replace(
			testbed.Read(t, testbed.Root("examples/fleet/lbctl.yaml")))+fmt.Sprintf("    retries: 0\nhaproxy: {binary: %q}\n", testbed.HAProxy(t)))
		m.boot()
		members = append(members, m)
	}
	one := members[0]
	two := members[1]
	three := members[2]
	whole := func() {
		t.Helper()
		for _, m := range members {
			testbed.Eventually(t, "every member hears the others", func() bool {
				f := m.Status().Fleet
				return f != nil && len(f.Members) == 3 && !slices.ContainsFunc(f.Members, func(m fleet.MemberStatus) bool { return !m.Live || m.Behind > 0 })
			})
		}
	}
	allHave := func(names ...string) {
		t.Helper()
		for _, m := range members {
			assert.Equal(t, names, m.Answering())
		}
	}
	whole()
	apps := map[string]*testbed.App{}
	for i, name := range []string{"a", "b", "c"} {
		apps[name] = testbed.StartAppAt(t, name, fmt.Sprintf("10.50.2.%d:8080", i+1))
		members[i].Run(0, "add", "shop/"+name, apps[name].Address, "--node", "host-"+name, "--wait")
	}
	allHave("a", "b", "c")

	t.Log("A sticky cookie works on any member, and a drain waits for a request on another.")
	first := one.Do(traffic.Request{})
	cookie := []string{"Cookie: " + strings.Split(first.Header.Get("Set-Cookie"), ";")[0]}
	for range 4 {
		assert.Equal(t, first.Body, two.Do(traffic.Request{Header: cookie}).Body)
	}
	held := make(chan string)
	go func() { held <- three.Do(traffic.Request{Path: "/hold", Header: cookie}).Body }()
	testbed.Eventually(t, "it is in flight", func() bool { return apps[first.Body].Holding.Load() == 1 })
	draining := one.Launch("drain", "shop/"+first.Body)
	testbed.Eventually(t, "the drain waits", func() bool { return strings.Contains(draining.Output(), "1 in flight") })
	apps[first.Body].Release()
	assert.Equal(t, first.Body, <-held)
	assert.Zero(t, draining.ExitCode(t))
	two.Run(0, "start", "shop/"+first.Body, "--wait")

	t.Log("Members that disagree are named.")
	two.host.Do("ip", "route", "add", "unreachable", "10.50.2.2")
	assert.Equal(t, "only lb-2 cannot reach host-b", one.AwaitProblem(fleet.ProblemMembersDisagree).Message)
	assert.Contains(t, three.Run(0, "why", "shop/b"), "lb-1 finds no fault; lb-2 cannot reach it; lb-3 finds no fault")
	assert.Regexp(t, `lb-2 +serving +0 +shop/b`, three.Run(0, "status"))
	one.Run(0, "hold", "shop/c")
	assert.Contains(t, one.Run(1, "restart", "shop/a", "--", "true"), "the last serving endpoint on lb-2")
	one.Run(0, "release", "shop/c")
	two.host.Do("ip", "route", "delete", "unreachable", "10.50.2.2")
	for _, m := range members {
		m.AwaitAnswering("a", "b", "c")
	}
	testbed.Eventually(t, "they agree again", func() bool { return len(two.Status().Problems) == 0 })

	var loads []*traffic.Load
	for _, m := range members {
		loads = append(loads, traffic.Start(m.Address, 3, 20*time.Millisecond, 5*time.Minute))
		defer loads[len(loads)-1].Stop()
	}

	t.Log("A rolling restart, of apps that die at once.")
	rolling := two.Launch("restart", "shop", "--", "sh", "-c", `echo "kill $0" && until [ -e "$0.back" ]; do sleep 0.02; done`, "{id}")
	for _, name := range []string{"a", "b", "c"} {
		testbed.Eventually(t, "it is the turn of "+name, func() bool { return strings.Contains(rolling.Output(), "\nkill "+name) })
		apps[name].Kill()
		for _, m := range members {
			assert.NotContains(t, m.Answering(), name)
		}
		apps[name].Start()
		testbed.Write(t, two.Path(name+".back"), "")
	}
	require.Zero(t, rolling.ExitCode(t))
	allHave("a", "b", "c")

	t.Log("etcd's leader is killed.")
	var leader int
	testbed.Eventually(t, "there is a leader", func() bool {
		leader = slices.IndexFunc(servers, func(e *testbed.Etcd) bool { return e.Leads(t) })
		return leader >= 0
	})
	servers[leader].Kill()
	one.Run(0, "hold", "shop/a")
	allHave("b", "c")

	t.Log("etcd loses its quorum, and meanwhile a member is killed and starts from its own state.")
	next := (leader + 1) % 3
	servers[next].Kill()
	for _, m := range members {
		m.AwaitProblem(fleet.ProblemFleetFailing)
	}
	three.Daemon.Kill()
	three.boot()
	assert.Contains(t, two.Run(1, "release", "shop/a"), "the fleet is unavailable, so nothing was changed")
	allHave("b", "c")
	servers[leader].Start()
	servers[next].Start()
	whole()
	allHave("b", "c")

	t.Log("A member is cut off.")
	blackhole := func(verb string) {
		three.host.Do("ip", "route", verb, "blackhole", "10.50.1.0/24")
		for _, host := range hosts {
			host.Do("ip", "route", verb, "blackhole", three.host.IP)
		}
	}
	blackhole("add")
	assert.Contains(t, one.Run(1, "release", "shop/a"), "lb-3: it cannot be heard, and its HAProxy may still be serving")
	assert.Contains(t, one.Run(1, "drain", "shop/b"), "lb-3: it cannot be heard")
	assert.Equal(t, "lb-3", two.AwaitProblem(fleet.ProblemMemberUnheard).Subject)
	two.AwaitAnswering("a", "c")
	assert.Equal(t, []string{"b", "c"}, three.Answering())
	one.Run(1, "start", "shop/b")
	one.Run(1, "stop", "shop/c")
	blackhole("delete")
	whole()
	three.AwaitAnswering("a", "b")

	t.Log("A member is killed, and retired, and comes back.")
	assert.Contains(t, one.Run(2, "retire", "lb-2"), "lb-2 is running")
	two.Daemon.Kill()
	assert.Contains(t, three.Run(1, "start", "shop/c"), "lb-2: it cannot be heard")
	one.Run(0, "retire", "lb-2")
	three.Run(0, "start", "shop/c", "--wait")
	assert.Equal(t, []string{"a", "b"}, two.Answering())
	two.boot()
	whole()
	two.AwaitAnswering("a", "b", "c")

	for i, load := range loads {
		tally := load.Stop()
		t.Logf("lb-%d: %d requests, %d failed", i+1, tally.Sent, tally.Failed)
		assert.Zero(t, tally.Failed, tally.FirstFailure)
	}

	t.Log("keepalived moves the shared address to a member that is ready.")
	holds := func(m member) bool { return strings.Contains(m.host.Do("ip", "address"), "10.50.0.100") }
	for _, m := range members[:2] {
		testbed.Write(t, m.Path("keepalived.conf"), testbed.Read(t, testbed.Root("examples/fleet/keepalived.conf")))
		testbed.StartServer(t, func() bool { return holds(one) }, m.host.In("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
			"-f", m.Path("keepalived.conf"), "-p", m.Path("k.pid"), "-r", m.Path("vrrp.pid"))...)
	}
	shared := testbed.Front{T: t, Address: "10.50.0.100:80"}
	shared.AwaitAnswering("a", "b", "c")
	one.Daemon.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "the address has moved", func() bool { return holds(two) && !holds(one) })
	shared.AwaitAnswering("a", "b", "c")
}

func TestEachMemberEnforcesItsOwnRuleSets(t *testing.T) {
	t.Parallel()
	etcd, app := testbed.StartEtcd(t), testbed.StartApp(t, "a")
	const member = "fleet: {name: edge, member: %s, etcd: [%q]}\nrule_sets: {%s}\n"
	one := newSite(t, fmt.Sprintf(member, "one", etcd.URL, "office: {allow: [127.0.0.0/8]}")).Start()
	two := newSite(t, fmt.Sprintf(member, "two", etcd.URL, "")).Start()
	testbed.Eventually(t, "both have joined", func() bool { return e2e.AllAreLive(one.Status().Fleet, 2) })
	answers := func() string {
		return strings.Join([]string{one.Who("", "/"), one.Who("", "/admin"), two.Who("", "/"), two.Who("", "/admin")}, " ")
	}
	await := func(want string) {
		t.Helper()
		testbed.Eventually(t, "they answer "+want, func() bool { return answers() == want })
	}

	t.Log("A member that lacks the set closes the route, and says so.")
	one.ApplyShop(0, app, "use: [office]", "")
	assert.Equal(t, "a a a 403", answers())
	assert.Contains(t, two.AwaitProblem(lb.ProblemRejected).Message, "office")

	t.Log("It opens the route once it has the set, and keeps the set's rules through a reload and a restart.")
	two.Configure(fmt.Sprintf(member, "two", etcd.URL, "office: {allow: [127.0.0.0/8]}"))
	await("a a a a")
	two.Configure(fmt.Sprintf(member, "two", etcd.URL, "office: {basic_auth: {users: ['"+e2e.SHAUser+"']}}"))
	await("a a a 401")
	two.Run(0, "reload")
	assert.Equal(t, "a a a 401", answers())
	two.Daemon.Kill()
	two.Start()
	assert.Equal(t, "a a a 401", answers())
}
