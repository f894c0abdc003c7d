package lbtest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const shop, a, b = "http://shop.test/cart", "127.0.0.1:9001", "127.0.0.1:9002"

func config() lb.Config {
	return lb.Config{Services: []lb.Service{{
		Name: "shop", Routes: []lb.Route{{Host: "shop.test"}}, Endpoints: []lb.Endpoint{{ID: "a", Address: a}, {ID: "b", Address: b}},
	}}}
}

func TestARestartAsAnEmbedderWouldTestIt(t *testing.T) {
	balancer, other := lbtest.New(t, config()), lbtest.New(t, config())
	assert.Equal(t, []string{a, b}, balancer.Where(shop))
	assert.Empty(t, balancer.Where("http://other.test/"))

	finish := balancer.Hold(shop)
	open := 0
	result, err := balancer.Drain(t.Context(), lb.Selector{Service: "shop", ID: "a"}, lb.DrainOptions{Progress: func(r drain.Result) {
		if r.Open > 0 {
			open = r.Open
			finish()
		}
	}})
	require.NoError(t, err)
	assert.Equal(t, drain.Finished, result.Outcome)
	assert.Equal(t, 1, open)
	assert.Equal(t, []string{b}, balancer.Where(shop))
	assert.Equal(t, []string{a, b}, other.Where(shop))
	assert.Zero(t, balancer.Reloads())

	_, err = balancer.ApplyContext(t.Context(), lb.Event{Type: lb.Start, Service: "shop", ID: "a"})
	require.NoError(t, err)
	assert.Equal(t, []string{a, b}, balancer.Where(shop))
	assert.Equal(t, 1, balancer.Reloads())

	balancer.SetHealthy(b, false)
	assert.Equal(t, []string{a}, balancer.Where(shop))
	assert.Equal(t, lb.Down, balancer.Status().Services[0].Endpoints[1].State)
	balancer.SetHealthy(b, true)
	assert.Equal(t, []string{a, b}, balancer.Where(shop))
}

func TestTimersRunOnASimulatedClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := config()
		c.AuditInterval = time.Second
		balancer := lbtest.New(t, c)
		_, err := balancer.Drain(t.Context(), lb.Selector{Service: "shop", ID: "a"}, lb.DrainOptions{})
		require.NoError(t, err)
		time.Sleep(59 * time.Second)
		assert.Equal(t, []string{b}, balancer.Where(shop))
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{a, b}, balancer.Where(shop))
	})
}
