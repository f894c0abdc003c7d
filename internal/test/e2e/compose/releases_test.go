package compose_test

import (
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/wake"
)

func TestComposeUpFailsNoRequestOfAnAppThatJustShutsDown(t *testing.T) {
	p := newProject(t)
	p.define("v0", 1, "shutdown")
	p.compose("up", "--detach")
	p.Run(0, "wait", "shop")
	for _, version := range []string{"v1", "v2", "v3"} {
		// A POST is left out: one that meets a connection just as the app closes it may not be sent again.
		var client sync.WaitGroup
		client.Go(func() {
			for answer := ""; answer != version && wake.Pause(t.Context(), time.Millisecond); {
				answer = p.Who("", "/")
				if !assert.Regexp(t, "^v", answer) {
					return
				}
			}
		})
		p.define(version, 1, "shutdown")
		p.compose("up", "--detach")
		client.Wait()
	}
}

func TestAContainerIsDrainedAsSoonAsComposeCreatesItsSuccessor(t *testing.T) {
	p := newProject(t)
	p.define("v1", 1, "")
	p.compose("up", "--detach")
	p.Run(0, "wait", "shop")

	id := p.engine.Do("ps", "--quiet")
	p.engine.Do("create", "--name", id+"_p-app-1", "--label", "com.docker.compose.replace=app-1", "web")
	p.AwaitOutput("draining", "events")
	assert.Equal(t, "v1", p.Who("", "/"), "it comes back, since no signal has followed")

	p.define("v2", 1, "")
	p.engine.Do("rm", id+"_p-app-1")
	p.compose("up", "--detach")
	assert.Len(t, regexp.MustCompile("draining.*docker: create").FindAllString(p.Run(0, "events"), -1), 2)
}

func TestABrokenContainerIsTakenBackWithItsLogAndRollbackGoesFurther(t *testing.T) {
	p := newProject(t)
	for _, version := range []string{"v1", "v2"} {
		p.define(version, 2, "", "lbctl.health.path=/ready/"+version)
		p.Run(0, "deploy", "shop", "--compose")
	}
	good := p.containers()

	load := traffic.Start(p.Address, 4, 5*time.Millisecond, testbed.Patience)
	p.define("broken", 2, "")
	out := p.Run(1, "deploy", "shop", "--compose")
	tally := load.Stop()
	t.Logf("%d of %d requests failed", tally.Failed, tally.Sent)
	assert.LessOrEqual(t, tally.Failed, 50)
	assert.Regexp(t, "(?s)the database is gone.*was taken back: .*got a 5xx", out)
	assert.Equal(t, good, p.containers())

	stop := p.Load()
	assert.Contains(t, p.Run(0, "rollback", "shop"), "shop is rolled back: 2 serving, 2 removed")
	assert.Equal(t, []string{"v1"}, p.Answering(), "it has its own environment and check again, whatever the file says now")
	assert.Len(t, p.containers(), 2)
	p.define("v3", 2, "")
	p.Run(0, "deploy", "shop", "--compose")
	assert.Equal(t, []string{"v3"}, p.Answering())
	stop()
}
