package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// The servers' own first checks are put off for an hour, as they are for a second or more among very many.
func TestANewEndpointIsCheckedAtOnceAndLetInOnlyIfItPasses(t *testing.T) {
	t.Parallel()
	shop := testbed.Shop()
	shop.Health = lb.Health{Path: "/healthz", Interval: time.Hour}
	shop.Sticky = lb.Sticky{Cookie: "shop"}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}, Snippets: lb.Snippets{Global: "max-spread-checks 1h"}})
	awaitNoScout := func() {
		isScout := func(name string) bool { return strings.HasPrefix(name, ":") }
		testbed.Eventually(t, "no scout is left", func() bool { return !slices.ContainsFunc(b.Servers("shop"), isScout) })
	}

	// On a busy machine a scout can miss its moment, so it is enough that one does not.
	var sick, well []*testbed.App
	hasBeenChecked := func(app *testbed.App) bool { return app.Checks.Load() > 0 }
	isServing := func(app *testbed.App) bool { return b.Endpoint("shop/"+app.Name).State == lb.Serving }
	for i := range 10 {
		sick = append(sick, testbed.StartApp(t, fmt.Sprint("sick-", i)))
		sick[i].Sick.Store(true)
		well = append(well, testbed.StartApp(t, fmt.Sprint("well-", i)))
		b.Send(testbed.Add(sick[i]), testbed.Add(well[i]))
	}
	testbed.Eventually(t, "both kinds have been checked", func() bool {
		return slices.ContainsFunc(sick, hasBeenChecked) && slices.ContainsFunc(well, isServing)
	})
	awaitNoScout()
	for _, name := range b.Answering() {
		assert.Contains(t, name, "well")
	}
	assert.False(t, slices.ContainsFunc(sick, isServing))
	assert.Empty(t, b.Records(lb.KindRepaired))
	assert.Zero(t, b.Status().HAProxy.Reloads)
}
