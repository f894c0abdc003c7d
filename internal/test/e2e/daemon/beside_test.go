package daemon_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestAnUnprivilegedLbctlRestartsTheServersOfRootsHAProxy(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, "")
	testbed.Write(t, s.Path("lbctl.yaml"), fmt.Sprintf(`reload_interval: 20ms
haproxy: {binary: %q, master_socket: master.sock, base_config: theirs.cfg}
services: [{name: shop, backend: existing}]`, testbed.HAProxy(t)))
	program, nobody := s.OpenToNobody()
	theirs := fmt.Sprintf(`global
  user "$RUN_AS"
  server-state-file %s
defaults
  mode http
  timeout connect 5s
  timeout client 50s
  timeout server 50s
  load-server-state-from-file global
frontend web
  bind %s
  bind %s ssl crt %s
  acl banned src -f %s
  http-request deny if banned
  default_backend shop
backend shop
  server a %s check inter 1s rise 1
  server b %s check inter 1s rise 1
`, s.Path("their.state"), s.Address, testbed.Address(), s.WriteRootOnlyCertificate(), s.Path("private", "banned"), a.Address, b.Address)
	testbed.Write(t, s.Path("private", "banned"), "192.0.2.1\n")
	write := func(text string) { require.NoError(t, os.WriteFile(s.Path("theirs.cfg"), []byte(text), 0o644)) }
	write(theirs)
	const advice = `"frontend web", whose idle clients can lose a request`
	assert.Contains(t, s.Run(0, "check"), advice)

	daemon := exec.Command(program, "run") //nolint:noctx // Launch ends it
	daemon.Dir, daemon.SysProcAttr = s.Dir, &syscall.SysProcAttr{Credential: nobody}
	testbed.Launch(t, daemon)
	s.AwaitProblem(lb.ProblemHAProxyUnreachable)
	start := func(options string) *testbed.Process {
		return testbed.Launch(t, exec.Command("env", "RUN_AS=nobody", testbed.HAProxy(t), "-W", "-db", //nolint:noctx // Launch ends it
			"-f", s.Path("theirs.cfg"), "-f", s.Path(".lbctl", "haproxy.cfg"), "-S", s.Path("master.sock")+options))
	}
	haproxy := start(",mode,600")
	testbed.Eventually(t, "it says what the socket needs", func() bool {
		return strings.Contains(fmt.Sprint(s.Status().Problems), ",mode,660,group,lbctl")
	})
	haproxy.Signal(syscall.SIGTERM)
	haproxy.ExitCode(t)
	start(fmt.Sprint(",mode,660,gid,", nobody.Gid))
	s.Run(0, "wait", "shop", "--serving", "2")
	assert.Contains(t, s.Run(0, "doctor"), advice)

	write(strings.Replace(theirs, "mode http", "mode http\n  option idle-close-on-response", 1))
	s.Run(0, "reload")
	stop := s.Load()
	assert.Contains(t, s.Run(0, "restart", "shop", "--", "true"), "2 of 2 restarted")
	testbed.Eventually(t, "the forced reloads are done", func() bool { return s.Status().HAProxy.PendingReload == "" })
	s.Run(0, "hold", "shop/a")
	assert.Equal(t, "shop/a is serving\n", s.Run(0, "release", "shop/a", "--wait"))
	t.Logf("%d requests", stop().Sent)
	assert.NotContains(t, s.Run(0, "doctor"), "warning")
	assert.Regexp(t, "(?s)lbctl has none.*a frontend of your own", s.Run(0, "why", "http://shop.test/"))

	assert.Regexp(t, "nothing was deployed: .*no slot is free", s.Run(2, "deploy", "shop", "c="+testbed.Address()))
	assert.Equal(t, []string{"a", "b"}, s.IDs("shop"), "so it cannot take a slot that comes later")
}

func TestCheckAndDoctorLookAsTheDaemonsUser(t *testing.T) {
	s := e2e.NewSite(t, "")
	program, _ := s.OpenToNobody()
	config := testbed.Read(t, s.Path("lbctl.yaml"))
	secure := fmt.Sprintf("listeners: [{name: s, bind: %q, protocol: https, certificates: [%q]}, ", testbed.Address(), s.WriteRootOnlyCertificate())
	testbed.Write(t, s.Path("lbctl.yaml"), strings.Replace(config, "listeners: [", secure, 1))
	s.Run(0, "check")
	out, err := exec.CommandContext(t.Context(), program, "check", s.Path("lbctl.yaml"), "--user", "nobody").CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, "the user nobody cannot run this config: .*permission denied", string(out))

	s.Configure("services: [{name: shop, routes: [{}], endpoints: [{id: a, address: '127.0.0.1:1'}], health: {path: /up, host: shop.test}}]")
	assert.Regexp(t, `fault +endpoints +shop/a .*\n +cure: .*curl -i 'http://127.0.0.1:1/up' -H 'Host: shop.test'`, s.Start().Run(1, "doctor"))
}

func TestANewerHAProxyOnDiskIsAProblem(t *testing.T) {
	binary := testbed.WrapHAProxy(t, "")
	s := e2e.NewSite(t, fmt.Sprintf("haproxy: {binary: %q}\n", binary)).Start()
	assert.Empty(t, s.Status().Problems)
	wrapper := testbed.Read(t, binary)
	newer := strings.Replace(wrapper, "\n", "\n[ \"$1\" != -vv ] || exec echo HAProxy version 9.9.1\n", 1)
	require.NoError(t, os.WriteFile(binary, []byte(newer), 0o700))
	assert.Contains(t, s.AwaitProblem(lb.ProblemHAProxyOutdated).Message, "is version 9.9.1")
	assert.Contains(t, s.Run(1, "doctor"), "cure: lbctl reload")
}

func TestErrorPagesComeFromFiles(t *testing.T) {
	s := e2e.NewSite(t, "")
	testbed.Write(t, s.Path("soon.html"), "\ufeff<p>soon</p>")
	s.Configure("services: [{name: shop, routes: [{}], error_pages: {503: ./soon.html}}]")
	assert.Contains(t, s.Run(0, "check"), "to serve that file, put it under error_page_files")
	s.Configure("services: [{name: shop, routes: [{}], error_page_files: {503: ./son.html}}]")
	assert.Contains(t, s.Run(2, "check"), "son.html: no such file")
	s.Configure("services: [{name: shop, routes: [{}], error_page_files: {503: ./soon.html}}]")
	assert.Equal(t, "<p>soon</p>", s.Start().Do(traffic.Request{}).Body)

	testbed.Write(t, s.Path("team.yaml"), "services: [{name: api, routes: [{path: /api, error_page_files: {503: soon.html}}]}]")
	s.Run(0, "apply", "-f", "team.yaml", "--owner", "team")
	testbed.Write(t, s.Path("soon.html"), "<p>sooner</p>")
	testbed.Eventually(t, "the config follows its file", func() bool { return s.Do(traffic.Request{}).Body == "<p>sooner</p>" })
	assert.Equal(t, "<p>soon</p>", strings.TrimSpace(s.Do(traffic.Request{Path: "/api"}).Body))
}
