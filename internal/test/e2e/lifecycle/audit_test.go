package lifecycle_test

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb"
)

func TestDriftIsRepairedWithNoEventAndNoReload(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		commands string
		checked  bool
		record   string
	}{
		"weight":      {commands: "set server shop/a weight 0", record: "repaired shop/a: was weight 0; now weight 100"},
		"drain":       {commands: "set server shop/a state drain", record: "repaired shop/a: was state drain; now state ready"},
		"maintenance": {commands: "disable server shop/a", checked: true, record: "repaired shop/a: was state maint; now state ready"},
		"address":     {commands: "set server shop/a addr STRAY_IP port STRAY_PORT", record: "repaired shop/a: was address STRAY; now address "},
		"checks":      {commands: "disable health shop/a", checked: true, record: "repaired shop/a: was checks off; now checks on"},
		"marked down": {commands: "set server shop/a health down", record: "repaired shop/a: was marked down; now marked up"},
		"stopped":     {commands: "enable server shop/stopped", record: "repaired shop/stopped: was state ready; now state maint"},
		"missing":     {commands: "disable server shop/a; del server shop/a", checked: true, record: "repaired shop/a: was absent; now address "},
		"surplus":     {commands: "add server shop/x STRAY weight 100; enable server shop/x", record: "; now absent"},
		"lost route":  {commands: "del map MAP /", record: "repaired: was no route / on web; now route / on web to shop"},
		"wrong route": {commands: "set map MAP / other", record: "repaired: was route / on web to other; now route / on web to shop"},
		"extra route": {commands: `add map MAP 127.\; other`, record: "repaired: was route 127.; on web to other; now no route 127.; on web"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			stray := testbed.StartApp(t, "stray")
			service := testbed.Shop(a, other, testbed.StartApp(t, "stopped"))
			if tc.checked {
				service.Health = lb.Health{}
			}
			b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, AuditInterval: 300 * time.Millisecond})
			b.Send(testbed.Event(lb.Stop, "stopped"))
			b.Await(lb.Serving, "shop/a", "shop/b")
			worker := b.Worker()
			revision := b.Status().Revision
			ip, port, _ := net.SplitHostPort(stray.Address)
			fill := strings.NewReplacer("STRAY_IP", ip, "STRAY_PORT", port, "STRAY", stray.Address, "MAP", filepath.Join(b.Config.StateDir, "maps/web.map"))
			b.AwaitAudit() // so that the next does not come between two commands

			b.AwaitRepair(fill.Replace(tc.commands))

			assert.Contains(t, b.Records(lb.KindRepaired)[1].String(), fill.Replace(tc.record))
			b.AwaitAnswering("a", "b")
			b.AwaitAudit()
			assert.Len(t, b.Records(lb.KindRepaired), 3, "it stays repaired")
			assert.ElementsMatch(t, []string{"a", "b", "stopped"}, b.Servers("shop"))
			assert.Equal(t, worker, b.Worker())
			assert.Equal(t, revision, b.Status().Revision)
		})
	}
}

func TestALostCommandOrReplyIsMadeGood(t *testing.T) {
	t.Parallel()
	changes := regexp.MustCompile(`(?m)^(set|add) .*$`)
	for name, spoil := range map[string]func(string) (string, bool){
		"the request is lost": func(string) (string, bool) { return "", false },
		"the reply is lost":   func(request string) (string, bool) { return request, false },
		"it breaks off half way": func(request string) (string, bool) {
			return strings.Join(strings.Split(request, "\n")[:2], "\n"), false
		},
		"it is answered, and not obeyed": func(request string) (string, bool) {
			return changes.ReplaceAllString(request, "set timeout cli 9"), true
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			blog := testbed.Site(t, "blog")
			b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a)}, AuditInterval: time.Hour})
			b.Put("team", blog)
			worker := b.Worker()
			tap := tapSocket(b)
			tap.attach()

			tap.spoil <- spoil
			b.Send(testbed.Add(other), testbed.Event(lb.Stop, "a"))
			assert.Equal(t, []string{"b"}, b.Answering())

			tap.spoil <- spoil
			blog.Routes = []lb.Route{{Host: "blog.test"}}
			b.Put("team", blog)
			assert.Equal(t, "blog", b.Who("blog.test", "/"))
			assert.Equal(t, 1, strings.Count(b.Ask("show map "+filepath.Join(b.Config.StateDir, "maps/web.map")), "blog.test"))
			assert.Empty(t, tap.spoil)
			assert.Equal(t, worker, b.Worker())
		})
	}
}

func TestSomeoneElsesReloadIsNoticedAndCaughtUpWith(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a)}, AuditInterval: time.Hour})
	stale := b.File("haproxy.cfg")
	reloadFrom := func(text string) {
		testbed.Write(t, filepath.Join(b.Config.StateDir, "haproxy.cfg"), text)
		reloads := len(b.Records(lb.KindReloaded))
		_, _ = testbed.Ask(filepath.Join(b.Config.StateDir, "master.sock"), "reload")
		testbed.Eventually(t, "it is noticed", func() bool { return len(b.Records(lb.KindReloaded)) > reloads })
		assert.Equal(t, "someone else", b.Records(lb.KindReloaded)[reloads].Cause)
	}
	b.Send(testbed.Add(other), testbed.Event(lb.Stop, "a"))
	testbed.Eventually(t, "the file has caught up", func() bool { return strings.Contains(b.File("haproxy.cfg"), other.Address) })

	reloadFrom(stale) // the same settings, with other servers
	b.AwaitAnswering("b")
	assert.Zero(t, b.Status().HAProxy.Reloads)

	b.Put("team", testbed.Site(t, "blog", lb.Route{Host: "blog.test"}))
	reloadFrom(stale) // other settings
	testbed.Eventually(t, "the present config is back", func() bool { return b.Who("blog.test", "/") == "blog" })
	require.Equal(t, []string{"b"}, b.Answering(), fmt.Sprint(b.Status()))
}

func TestTheAuditCoversCertificates(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		spoil   func(list, file string) []string
		record  string
		reloads int
	}{
		"removed": {func(list, file string) []string {
			return []string{"del ssl crt-list " + list + " " + file}
		}, "was without the certificate for [shop.test] on web", 0},
		"replaced": {func(_, file string) []string {
			return []string{"set ssl cert " + file + " <<\n" + testbed.NewCert(t, "stray", "shop.test").PEM(), "commit ssl cert " + file}
		}, "with other content", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS)})
			b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: []lb.Certificate{
				{Name: "shop", PEM: testbed.NewCert(t, "shop", "shop.test").PEM()},
			}}))
			list := worker.CertificateList(b.Config.StateDir, "web")
			file := regexp.MustCompile(`(\S+) shop.test`).FindStringSubmatch(b.Ask("show ssl crt-list " + list))[1]

			for _, line := range tc.spoil(list, file) {
				b.Ask(line)
			}
			testbed.Eventually(t, "it is repaired", func() bool { return len(b.Records(lb.KindRepaired)) > 0 })
			assert.Contains(t, b.Records(lb.KindRepaired)[0].Message, tc.record)
			assert.Equal(t, "shop", testbed.Served(b.Address, "shop.test"))
			testbed.Eventually(t, "the reloads are on record", func() bool { return len(b.Records(lb.KindReloaded)) == tc.reloads })
		})
	}
}

// The audit passes over what is as it was at its last look, and reads many backends in another way than few.
func TestDriftIsFoundAmongManyBackendsThatWereSound(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	var services []lb.Service
	for i := range 300 {
		s := testbed.Hosted(fmt.Sprint("s", i), a.Endpoint())
		s.Health.Type = lb.HealthNone
		services = append(services, s)
	}
	b := testbed.Serve(t, services...)
	routes := filepath.Join(b.Config.StateDir, "maps/web.map")
	for range 3 { // the same drift each time
		for _, command := range []string{"set server s222/a weight 0", "set map " + routes + " s222.test/ nowhere"} {
			b.AwaitAudit()
			b.AwaitAudit()
			b.AwaitRepair(command)
			assert.Equal(t, "a", b.Who("s222.test", "/"))
		}
	}
	assert.Len(t, b.Records(lb.KindRepaired), 6+12)
}
