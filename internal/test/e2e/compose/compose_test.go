package compose_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A project is a site in the folder of a Compose project, whose engine it follows.
type project struct {
	*e2e.Site
	engine *testbed.Docker
}

// withEngine returns one in which no lbctl runs.
func withEngine(t *testing.T) project {
	p := project{Site: e2e.NewSite(t, "")}
	testbed.Need(t, "docker-compose")
	p.engine = testbed.StartDocker(t)
	plugin, _ := exec.LookPath("docker-compose")
	require.NoError(t, os.MkdirAll(p.Path("docker", "cli-plugins"), 0o700))
	require.NoError(t, os.Symlink(plugin, p.Path("docker", "cli-plugins", "docker-compose")))
	p.Env = []string{"DOCKER_HOST=" + p.engine.Host, "DOCKER_CONFIG=" + p.Path("docker"), "COMPOSE_PROJECT_NAME=p"}
	return p
}

func newProject(t *testing.T) project {
	p := withEngine(t)
	p.Configure(fmt.Sprintf("sources: [{name: local, type: docker, host: %q}]\n", p.engine.Host))
	p.Start()
	return p
}

// define writes the project, with an app that answers with its version.
func (p project) define(version string, replicas int, stop string, labels ...string) {
	// The timeouts are for a busy machine.
	labels = append(labels, "lbctl.service=shop", "lbctl.listener=web", "lbctl.health.timeout=10s", "lbctl.timeouts.unserved=1m")
	testbed.Write(p.T, p.Path("compose.yaml"), fmt.Sprintf(`
networks: {default: {name: lb, external: true}}
services:
  app: {image: web, pull_policy: never, deploy: {replicas: %d}, environment: {NAME: %s, STOP: %q}, labels: [%s]}
`, replicas, version, stop, strings.Join(labels, ", ")))
}

func (p project) compose(args ...string) {
	p.T.Helper()
	testbed.Command(p.T, "env", append(append(p.Env[:3:3], "docker", "compose", "-f", p.Path("compose.yaml")), args...)...)
}

func (p project) containers() []string {
	return strings.Fields(p.engine.Do("ps", "--all", "--format", "{{.Names}}"))
}

func TestComposeUpAndRestartFailNoRequestOfAGracefulApp(t *testing.T) {
	p := newProject(t)
	for _, replicas := range []int{1, 3} {
		p.define("v1", replicas, "graceful")
		p.compose("up", "--detach")
		p.Run(0, "wait", "shop", "--serving", fmt.Sprint(replicas))
		stop := p.Load()
		p.define("v2", replicas, "graceful")
		p.compose("up", "--detach")
		p.AwaitAnswering("v2")
		p.compose("restart")
		p.Run(0, "wait", "shop", "--serving", fmt.Sprint(replicas))
		p.compose("rm", "--stop", "--force")
		p.compose("up", "--detach")
		t.Logf("%d replicas: %d requests", replicas, stop().Sent)
	}
}

func TestRestartOfOneReplicaThatDiesAtOnceFailsNoRequest(t *testing.T) {
	p := newProject(t)
	p.define("v1", 1, "")
	p.compose("up", "--detach")
	p.Run(0, "wait", "shop")
	stop := p.Load()
	p.Run(0, "restart", "shop", "--", "docker", "restart", "{id}")
	p.define("v2", 1, "")
	p.Run(0, "restart", "shop", "--", "docker", "compose", "up", "--detach")
	assert.Equal(t, "v2", p.Who("", "/"))
	out := p.Run(0, "restart", "shop", "--", "sh", "-c", "docker rm -f {id} && COMPOSE_PROJECT_NAME=q docker compose up -d")
	assert.Contains(t, out, "shop/p-app-1 is replaced by q-app-1")
	t.Logf("%d requests", stop().Sent)
}

func TestDeployByComposeFailsNoRequestAndABadReleaseChangesNothing(t *testing.T) {
	p := newProject(t)
	p.define("v1", 2, "", "lbctl.health.path=/ready/v1")
	assert.Contains(t, p.Run(0, "deploy", "shop", "--compose"), "shop is deployed: 2 serving, 0 removed")
	stop := p.Load()

	// Each version fails the check of every other.
	p.define("v2", 2, "", "lbctl.health.path=/ready/v2")
	assert.Contains(t, p.Run(0, "deploy", "shop", "--compose"), "shop is deployed: 2 serving, 2 removed")
	assert.Equal(t, []string{"v2"}, p.Answering())
	good := p.containers()
	require.Len(t, good, 2)

	p.define("v3", 2, "", "lbctl.health.path=/ready/never")
	out := p.Run(1, "deploy", "shop", "--compose", "--timeout", "2s")
	assert.Regexp(t, "nothing was deployed: .*/ready/never gives the status 503", out)
	assert.Equal(t, good, p.containers())

	slow := p.Launch("deploy", "shop", "--compose")
	testbed.Eventually(t, "it waits for them", func() bool { return strings.Contains(slow.Output(), "waiting until they serve") })
	assert.Equal(t, []string{"v2"}, p.Answering())
	slow.Signal(os.Interrupt)
	assert.Equal(t, 1, slow.ExitCode(t))
	assert.Equal(t, good, p.containers())

	p.define("v3", 2, "")
	testbed.Write(t, p.Path("compose.yaml"), regexp.MustCompile(`, lbctl\.(health|timeouts)[^,\]]*`).ReplaceAllString(testbed.Read(t, p.Path("compose.yaml")), ""))
	p.Run(0, "deploy", "shop", "--compose")
	assert.Equal(t, []string{"v3"}, p.Answering(), "a release with no settings has the default check")

	t.Log("A release whose requests HAProxy itself would refuse starts no container.")
	good = p.containers()
	for label, refusal := range map[string]string{
		"lbctl.use=staf":                  "the rule set staf",
		"lbctl.routes.x.listener=wbe":     "wbe",
		"lbctl.forward_auth.service=gone": "forward_auth asks gone, which does not exist",
	} {
		p.define("v4", 2, "", label)
		assert.Contains(t, p.Run(2, "deploy", "shop", "--compose"), refusal)
		assert.Contains(t, p.Run(2, "deploy", "--compose"), refusal)
		assert.Equal(t, good, p.containers())
	}

	t.Log("One that cannot serve says why, and one that has exited says so at once.")
	p.define("v4", 2, "", "lbctl.port=81")
	assert.Regexp(t, "(?si)connection refused.*lbctl.port names: it exposes only 8080", p.Run(1, "deploy", "shop", "--compose", "--timeout", "2s"))
	p.define("v4", 2, "")
	testbed.Write(t, p.Path("compose.yaml"), strings.Replace(testbed.Read(t, p.Path("compose.yaml")), "image: web,", "image: web, command: [end],", 1))
	assert.Contains(t, p.Run(1, "deploy", "shop", "--compose", "--timeout", "1h"), "will not serve: it is stopped")
	t.Logf("%d requests", stop().Sent)

	assert.Contains(t, p.Run(2, "deploy", "shoop", "--compose"), "has the label lbctl.service=shoop")
	p.define("v4", 2, "", "lbctl.alow=10.0.0.1")
	assert.Contains(t, p.Run(2, "deploy", "shop", "--compose"), `did you mean "lbctl.allow"?`)
	testbed.Eventually(t, "no problem is left", func() bool { return len(p.Status().Problems) == 0 })
	assert.Equal(t, lb.Serving, p.Status().Services[0].Endpoints[0].State)
}

func TestTheExamplesForTraefiksUsersWork(t *testing.T) {
	p := newProject(t)
	ssh := testbed.Front{T: t, Address: testbed.Address()}
	config := testbed.Read(t, p.Path("lbctl.yaml"))
	testbed.Write(t, p.Path("lbctl.yaml"), strings.Replace(config, "listeners: [", fmt.Sprintf("listeners: [{name: ssh, bind: %q, protocol: tcp}, ", ssh.Address), 1))

	text := "networks: {default: {name: lb, external: true}}\nservices:\n"
	for i, block := range regexp.MustCompile("(?s)```yaml\n(labels:.*?)```").FindAllStringSubmatch(testbed.Read(t, testbed.Root("docs/traefik.md")), -1) {
		text += fmt.Sprintf("  app%d:\n    image: web\n    pull_policy: never\n    environment: {NAME: app, MORE_PORTS: 9000 9001 3000 22}\n    ", i)
		text += strings.ReplaceAll(block[1], "\n", "\n    ") + "\n"
	}
	testbed.Write(t, p.Path("compose.yaml"), text)
	p.compose("up", "--detach")
	for _, service := range []string{"shop", "wiki", "s3", "console", "git", "git-ssh"} {
		p.Run(0, "wait", service)
	}
	for request, answer := range map[string]string{"shop/": "app", "wiki/": "app", "wiki/admin": "403", "docs/": "301", "s3/": "9000", "console/": "9001", "git/": "3000"} {
		host, path, _ := strings.Cut(request, "/")
		assert.Equal(t, answer, p.Who(host+".example.com", "/"+path), request)
	}
	assert.Equal(t, "22", ssh.Who("", "/"))
	assert.Empty(t, p.Status().Problems)
}

// defineApp writes a file whose one service has more settings, as the insides of a map.
func (p project) defineApp(file, version, more string) {
	testbed.Write(p.T, p.Path(file), fmt.Sprintf(`
networks: {default: {name: lb, external: true}}
volumes: {data: {}}
services:
  vpn: {image: web, pull_policy: never, environment: {PORT: "9"}}
  app: {image: web, pull_policy: never, environment: {NAME: %s}, labels: [lbctl.service=shop, lbctl.listener=web], %s}
`, version, more))
}

func TestDeployByComposeActsOnTheProjectAsItWasStarted(t *testing.T) {
	p := newProject(t)
	p.defineApp("compose.yaml", "development", "profiles: [live]")
	testbed.Write(t, p.Path("prod.yaml"), `services: {app: {environment: {NAME: "${VERSION}"}}}`)
	testbed.Write(t, p.Path("prod.env"), "VERSION=v1")
	p.compose("-p", "prod", "-f", p.Path("prod.yaml"), "--env-file", p.Path("prod.env"), "--profile", "live", "up", "--detach", "app")
	p.AwaitAnswering("v1")
	assert.Contains(t, p.Run(2, "deploy", "shop", "--compose"), "prod-app-1 is of the project prod", "COMPOSE_PROJECT_NAME says p")

	p.Env = p.Env[:2]
	for i, version := range []string{"v2", "v3"} {
		testbed.Write(t, p.Path("prod.env"), "VERSION="+version)
		p.Run(0, "deploy", "shop", "--compose")
		assert.Equal(t, []string{version}, p.Answering())
		assert.Equal(t, []string{fmt.Sprint("prod-app-", i+2)}, p.containers())
	}

	t.Log("From another folder it starts no second project, and does not take that folder's defaults for the project's files.")
	elsewhere := project{Site: &e2e.Site{Front: p.Front, Dir: testbed.Dir(t), Env: p.Env}}
	elsewhere.defineApp("compose.yaml", "elsewhere", "")
	deploy := []string{"deploy", "shop", "--compose", "-c", p.Path("lbctl.yaml")}
	assert.Contains(t, elsewhere.Run(2, deploy...), "which was started in "+p.Dir)
	elsewhere.Env = slices.Concat(p.Env, []string{"COMPOSE_PROJECT_NAME=prod"})
	assert.Contains(t, elsewhere.Run(2, deploy...), "name this one's files in COMPOSE_FILE")
	assert.Equal(t, []string{"prod-app-3"}, p.containers())
}

func TestDeployByComposeRefusesWhatItWouldLoseOrCouldNotCheck(t *testing.T) {
	p := newProject(t)
	for more, refusal := range map[string]string{
		"volumes: [/data]":            "keeps /data in an anonymous volume",
		"network_mode: 'service:vpn'": "an old container would answer in the new one's place",
	} {
		p.defineApp("compose.yaml", "v1", more)
		p.compose("up", "--detach")
		before := p.containers()
		p.defineApp("compose.yaml", "v2", more)
		assert.Contains(t, p.Run(2, "deploy", "shop", "--compose"), refusal)
		assert.Equal(t, before, p.containers())
		p.compose("down", "--timeout", "0")
	}

	p.defineApp("compose.yaml", "v1", "volumes: [/cache, /scratch, 'data:/data']")
	p.compose("up", "--detach")
	p.defineApp("compose.yaml", "v2", "volumes: ['data:/data', 'data:/cache/'], tmpfs: /scratch")
	p.Run(0, "deploy", "shop", "--compose")
	assert.Equal(t, []string{"v2"}, p.Answering())
}

func TestDeployByComposeLeavesAStoppedContainerStoppedAndReadsDoubledDollars(t *testing.T) {
	p := newProject(t)
	const user = `"lbctl.routes.admin.basic_auth.users=apr:$$apr1$$8yDi8SpG$$vUzb5CHyGiJaGEqHUb0TC0", lbctl.routes.admin.path=/admin`
	p.define("v1", 2, "", user)
	p.compose("up", "--detach")
	p.engine.Do("kill", "p-app-1")
	p.define("v2", 2, "", user, "lbctl.health.path=/ready/never")
	assert.Contains(t, p.Run(1, "deploy", "shop", "--compose", "--timeout", "1s"), "nothing was deployed")
	assert.Equal(t, "p-app-2", p.engine.Do("ps", "--format", "{{.Names}}"))

	p.define("v2", 2, "", user)
	p.Run(0, "deploy", "shop", "--compose")
	assert.Equal(t, []string{"v2"}, p.Answering())
	assert.Len(t, p.containers(), 2)
	assert.Equal(t, "401", p.Who("", "/admin"))
}

func TestDeployByComposeChangesRestrictionsWithNoRefusalOnTheWay(t *testing.T) {
	p := newProject(t)
	users := func(lines ...string) string {
		return `"lbctl.basic_auth.users=` + strings.ReplaceAll(strings.Join(lines, ","), "$", "$$") + `"`
	}
	const resalted = "sha:$5$/XdQsgDzybymiHEL$prxs6HZs9G619mXx1cxY8pIopxxW/ws8zQ8HXYuDrX2" // also of "secret"
	p.define("v1", 1, "", users(e2e.SHAUser), "lbctl.rate_limit.requests=100000")
	p.Run(0, "deploy", "shop", "--compose")
	deploy := func(code int, flags ...string) (answers []string) {
		process := p.Launch(append([]string{"deploy", "shop", "--compose"}, flags...)...)
		testbed.Eventually(t, "the deploy has ended", func() bool {
			answer := p.Do(traffic.Request{Header: []string{"Authorization: Basic c2hhOnNlY3JldA=="}})
			answers = append(answers, fmt.Sprint(answer.Status))
			return strings.Contains(process.Output(), "deployed")
		})
		require.Equal(t, code, process.ExitCode(t), process.Output())
		return slices.Compact(answers)
	}

	p.define("v2", 1, "", users(resalted), "lbctl.rate_limit.requests=100000", "lbctl.rate_limit.header=X-Key")
	assert.Equal(t, []string{"200"}, deploy(0))
	p.define("v3", 1, "", users(resalted), "lbctl.allow=192.0.2.1", "lbctl.health.port=9")
	assert.Equal(t, []string{"200"}, deploy(1, "--timeout", "2s"), "a release that never serves restricts nothing")

	t.Log("One that does serve is restricted while the old still runs.")
	p.define("v4", 2, "", users(resalted), "lbctl.allow=192.0.2.1")
	p.compose("up", "--detach", "--no-recreate")
	p.AwaitAnswering("403")
}

func TestDeployByComposeDoesNotGuessAboutAnOverrideOrReadAnIdleProfile(t *testing.T) {
	p := newProject(t)
	p.defineApp("compose.yaml", "v1", "")
	testbed.Write(t, p.Path("compose.yaml"), testbed.Read(t, p.Path("compose.yaml"))+"  tools: {image: web, profiles: [dev], env_file: dev.env}\n")
	p.compose("up", "--detach")
	testbed.Write(t, p.Path("compose.override.yaml"), "services: {app: {environment: {NAME: v2}}}")
	assert.Contains(t, p.Run(2, "deploy", "shop", "--compose"), "set COMPOSE_FILE=compose.yaml:compose.override.yaml to use it")

	plain := p.Env
	p.Env = slices.Concat(plain, []string{"COMPOSE_FILE=compose.yaml:compose.override.yaml"})
	p.Run(0, "deploy", "shop", "--compose")
	assert.Equal(t, []string{"v2"}, p.Answering())
	p.Env = plain
	require.NoError(t, os.Remove(p.Path("compose.override.yaml")))
	p.Run(0, "deploy", "shop", "--compose")
	assert.Equal(t, []string{"v1"}, p.Answering())
}
