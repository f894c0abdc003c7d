package compose_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A host is a server on which examples/docker runs, with lbctl in a container.
type host struct {
	project
	client *http.Client
}

// The image is the test's app, with this machine's programs mounted into it. No authority is asked.
const inTheImagesPlace = `
services:
  lbctl:
    build: !reset null
    image: web
    entrypoint: [%q, run]
    environment: {PATH: %q}
    volumes: [%s]
    tmpfs: [/var/tmp]
    extra_hosts: ["authelia:10.78.0.200"] # without iptables, the engine answers for no name
networks:
  proxy: {ipam: {config: [{subnet: 10.78.0.0/24}]}}
`

func newHost(t *testing.T) host {
	h := host{project: withEngine(t)}
	h.Env = append(h.Env[:2], "DOMAIN=home.test", "ACME_EMAIL=ops@home.test", "DASHBOARD_USER="+e2e.SHAUser)
	require.NoError(t, os.CopyFS(h.Path("lbctl"), os.DirFS(testbed.Root("examples/docker"))))
	config := h.Path("lbctl", "config", "lbctl.yaml")
	testbed.Write(t, config, strings.Replace(testbed.Read(t, config), "acme: true, ", "", 1))

	program, _ := exec.LookPath("lbctl")
	haproxy, _ := filepath.EvalSymlinks(testbed.HAProxy(t))
	var mounts []string
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", program, filepath.Dir(haproxy), unpacked(t, haproxy)} {
		if _, err := os.Stat(path); err == nil && !strings.HasPrefix(path, "/usr/") {
			mounts = append(mounts, fmt.Sprintf(`"%s:%[1]s:ro"`, path))
		}
	}
	mounts = append(mounts, fmt.Sprintf(`"%s:/var/run/docker.sock"`, strings.TrimPrefix(h.engine.Host, "unix://")))
	override := fmt.Sprintf(inTheImagesPlace, program, filepath.Dir(haproxy), strings.Join(mounts, ", "))
	testbed.Write(t, h.Path("lbctl", "compose.override.yaml"), override)
	h.in("lbctl", "docker", "compose", "up", "--detach")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(h.engine.Do("logs", "--tail", "30", "lbctl-lbctl-1"))
		}
	})

	h.client = &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // it has the placeholder
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:443")
		},
	}}
	h.await("lbctl/", "401")
	token := h.engine.Do("exec", "lbctl-lbctl-1", "/bin/cat", "/var/lib/lbctl/admin.token")
	h.Env = append(h.Env, "LBCTL_URL=http://127.0.0.1:8404", "LBCTL_TOKEN="+token)
	return h
}

// unpacked returns the folder in which an HAProxy of scripts/get-haproxy has its libraries, or "".
func unpacked(t *testing.T, haproxy string) string {
	return regexp.MustCompile(`/[-\w./]+/\.tools/haproxy-\w+/root`).FindString(testbed.Read(t, haproxy))
}

// in runs a command in a stack's folder, and requires that it succeeds.
func (p project) in(folder string, command ...string) string {
	p.T.Helper()
	return testbed.Command(p.T, "env", slices.Concat([]string{"--chdir", p.Path(folder)}, p.Env, command)...)
}

// who takes a request such as "shop/cart", and returns the body of a 200, or else the status.
func (h host) who(request string, header ...string) string {
	name, path, _ := strings.Cut(request, "/")
	status, body := testbed.Fetch(h.T, h.client, http.MethodGet, "https://"+name+".home.test/"+path, "", header...)
	if status != http.StatusOK {
		body = ""
	}
	return cmp.Or(body, fmt.Sprint(status))
}

func (h host) await(request, answer string) {
	h.T.Helper()
	testbed.Eventually(h.T, request+" gives "+answer, func() bool { return h.who(request) == answer })
}

func TestAHostOfFiveStacksComesFromOtherProxies(t *testing.T) {
	h := newHost(t)
	assert.Contains(t, h.who("lbctl/", testbed.Login("sha", "secret")), "<title>")
	archive, err := txtar.ParseFile("testdata/stacks.txtar")
	require.NoError(t, err)
	require.NoError(t, txtar.Write(archive, h.Dir))
	stacks := []string{"home", "forge", "social", "vault", "blog"}
	for _, stack := range stacks {
		// Home takes a middleware from a file, for which the example has the rule set.
		labels := h.Run(map[string]int{"home": 1}[stack], "migrate", "-f", stack+"/compose.yaml")
		labels, _, _ = strings.Cut(labels, "lbctl: mend")
		testbed.Write(t, h.Path(stack, "compose.override.yaml"), labels)
		h.in(stack, "docker", "compose", "up", "--detach")
	}
	awaitAll := func() {
		for _, stack := range stacks {
			for line := range strings.Lines(testbed.Read(t, h.Path(stack, "requests"))) {
				request, answer, _ := strings.Cut(strings.TrimSpace(line), " ")
				h.await(request, answer)
			}
		}
		var status lb.Status
		testbed.Eventually(t, "no problem is left", func() bool {
			return json.Unmarshal([]byte(h.Run(0, "status", "--json")), &status) == nil && len(status.Problems) == 0
		})
	}
	awaitAll()

	t.Log("A deploy under load runs the migration, and leaves alone what has not changed.")
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for sent := 0; ctx.Err() == nil && sent < 20_000; sent++ {
			assert.Equal(t, "social", h.who("social/home"))
		}
	})
	out := h.in("social", "RELEASE=2", "lbctl", "deploy", "--compose")
	stop()
	load.Wait()
	assert.Regexp(t, "(?s)stream is unchanged.*running migrate.*social-web is deployed: 1 serving, 1 removed", out)

	t.Log("All come back after a reboot of the engine.")
	h.engine.Stop()
	h.engine.Start()
	awaitAll()

	t.Log("A container that lbctl's cannot reach is told what to add.")
	h.engine.Network("other")
	h.engine.Web("apart", "--label lbctl.host=apart.home.test --label lbctl.health.port=9")
	h.AwaitOutput(`add "proxy: {external: true}" to the networks of the app's Compose file`, "why", "apart")
	h.engine.Do("network", "connect", "other", "apart")
	h.engine.Do("restart", "apart")
	h.AwaitOutput("it is on the network lb and other, and lbctl's container is not", "why", "apart")
	h.engine.Do("network", "connect", "other", "lbctl-lbctl-1")
	h.AwaitOutput("local has it at 10.77.", "why", "apart")
	h.engine.Web("outside", "--network host --env PORT=8099 --label lbctl.host=outside.home.test --label lbctl.port=80")
	assert.Regexp(t, `add "host_address: \d[\d.]+" to the source`, h.AwaitOutput("host_address", "why", "outside"))
}
