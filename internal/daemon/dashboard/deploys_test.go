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
