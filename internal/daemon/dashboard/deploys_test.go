package dashboard

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestADeployThatFallsSilentIsNotShownAsRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b deployBoard
		b.note(Deploy{Service: "shop", Outcome: DeployRunning})
		assert.Equal(t, DeployRunning, b.List()[0].Outcome)
		time.Sleep(time.Minute)
		assert.Equal(t, DeployUnheard, b.List()[0].Outcome)
		time.Sleep(memory)
		assert.Empty(t, b.List())
	})
}

func TestTwoDeploysOfOneServiceKeepTheirOwnOutcomes(t *testing.T) {
	var b deployBoard
	b.note(Deploy{ID: "a", Service: "shop", Step: "one", Outcome: DeployRunning})
	b.note(Deploy{ID: "b", Service: "shop", Outcome: DeployFailed})
	b.note(Deploy{ID: "a", Service: "shop", Step: "two", Outcome: DeployDone})
	list := b.List()
	assert.Equal(t, []DeployOutcome{DeployFailed, DeployDone}, []DeployOutcome{list[0].Outcome, list[1].Outcome})
	assert.Equal(t, []string{"one"}, list[1].Earlier)
	b.note(Deploy{ID: "c", Service: "shop", Outcome: DeployRunning})
	assert.Len(t, b.List(), 1)
}
