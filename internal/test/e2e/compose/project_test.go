package compose_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestADeployOfAProjectTakesWhatHasChanged(t *testing.T) {
	p := newProject(t)
	define := func(image, job string) {
		testbed.Write(t, p.Path("compose.yaml"), fmt.Sprintf(`
networks: {default: {name: lb, external: true}}
services:
  db: {image: checked, pull_policy: never}
  job: {image: web, pull_policy: never, %s, depends_on: {db: {condition: service_healthy}}}
  api:
    image: %s
    pull_policy: never
    env_file: api.env
    depends_on: {job: {condition: service_completed_successfully}}
    labels: {lbctl.host: api.test}
  site: {image: web, pull_policy: never, deploy: {replicas: 2}, environment: {NAME: site}, labels: {lbctl.host: site.test}}
`, job, image))
	}
	const passes, fails = "command: [check]", "environment: {PORT: none}"
	p.engine.Do("tag", "web", "api")
	testbed.Write(t, p.Path("api.env"), "NAME=v1")
	define("api", passes)
	assert.Regexp(t, "(?s)starting db.*running job.*p-api is deployed.*p-site is deployed: 2 serving", p.Run(0, "deploy", "--compose"))
	before := p.containers()
	assert.Equal(t, "api is unchanged\nsite is unchanged\n", p.Run(0, "deploy", "--compose"))
	assert.Equal(t, before, p.containers())

	testbed.Write(t, p.Path("api.env"), "NAME=v2")
	define("api", fails)
	assert.Regexp(t, "(?s)the end of the log of p-job-1.*nothing was deployed: p-job-1 exited with code 1", p.Run(1, "deploy", "--compose"))
	assert.Equal(t, "v1", p.Who("api.test", "/"))
	define("api", passes)
	assert.Contains(t, p.Run(0, "deploy", "--compose"), "site is unchanged")
	assert.Equal(t, "v2", p.Who("api.test", "/"))

	p.engine.Do("tag", "checked", "api") // as a pull would
	assert.Contains(t, p.Run(0, "deploy", "--compose"), "p-api is deployed")
	p.Run(0, "rollback", "p-api")
	assert.Contains(t, p.Run(2, "deploy", "api", "--compose"), "it has p-api, p-site")
}

func TestASourceIsLimitedAndAMiddlewareIsReported(t *testing.T) {
	p := withEngine(t)
	p.Configure(fmt.Sprintf("sources: [{name: local, type: docker, host: %q, projects: [a], labels: {edge: inner}}]", p.engine.Host))
	p.Start()
	const ofProject = " --label com.docker.compose.project="
	p.engine.Web("theirs", "--label lbctl.host=theirs.test --label edge=inner"+ofProject+"b")
	p.engine.Web("outer", "--label lbctl.host=outer.test --label edge=outer"+ofProject+"a")
	p.engine.Web("ours", "--label lbctl.host=ours.test --label edge=inner --label traefik.http.routers.r.middlewares=sso@file"+ofProject+"a")
	p.Run(0, "wait", "ours")
	assert.Equal(t, []string{"ours", "404", "404"}, []string{p.Who("ours.test", "/"), p.Who("theirs.test", "/"), p.Who("outer.test", "/")})
	assert.Contains(t, p.Run(0, "why", "theirs"), "only for the projects a")
	assert.Contains(t, p.Run(0, "why", "outer"), "only for containers with the label edge=inner")
	assert.Contains(t, p.AwaitProblem(lb.ProblemRejected).Message, "Traefik's traefik.http.routers.r.middlewares, which lbctl does not enforce")
}
