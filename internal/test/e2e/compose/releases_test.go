package compose_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestComposeUpFailsNoRequestOfAnAppThatJustShutsDown(t *testing.T) {
	p := newProject(t)
	for _, replicas := range []int{1, 3} {
		p.define("v0", replicas, "shutdown")
		p.compose("up", "--detach")
		p.Run(0, "wait", "shop", "--serving", fmt.Sprint(replicas))
		stop := p.Load()
		for _, version := range []string{"v1", "v2", "v3"} {
			p.define(version, replicas, "shutdown")
			p.compose("up", "--detach")
			p.AwaitAnswering(version)
			p.Run(0, "wait", "shop", "--serving", fmt.Sprint(replicas))
		}
		t.Logf("%d replicas: %d requests", replicas, stop().Sent)
	}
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
