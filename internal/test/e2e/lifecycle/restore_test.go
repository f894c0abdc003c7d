package lifecycle_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestARestoreSaysNothingOfWhichProcessesRun(t *testing.T) {
	t.Parallel()
	first, second, third := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
	b := testbed.Serve(t, testbed.Shop(first, second))
	b.Send(testbed.Add(third), testbed.Event(lb.Stop, "a"))
	backup, err := b.Backup()
	require.NoError(t, err)

	b.Send(testbed.Event(lb.Start, "a"), testbed.Event(lb.Stop, "b"), testbed.Event(lb.Stop, "c"))
	b.Live(b.Restore(t.Context(), backup, ""))
	var states []lb.State
	for _, id := range []string{"a", "b", "c"} {
		states = append(states, b.Endpoint("shop/"+id).State)
	}
	assert.Equal(t, []lb.State{lb.Serving, lb.Stopped, lb.Stopped}, states)
	assert.Equal(t, []string{"a"}, b.Answering())
}

func TestNoChangedByteOfABackupIsRestored(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t)
	shop := testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{Allow: []string{"10.0.0.0/8"}}})
	b.Put("team", shop)
	backup, err := b.Backup()
	require.NoError(t, err)
	for i := range backup {
		damaged := slices.Clone(backup)
		damaged[i] ^= 8
		_, err := b.Restore(t.Context(), damaged, "")
		require.ErrorIs(t, err, lb.ErrInvalid, "byte %d", i)
	}
}

func TestABackupHasTheServicesOfAListenerThatHasGone(t *testing.T) {
	t.Parallel()
	extra := lb.Listener{Name: "extra", Bind: testbed.Address()}
	b := testbed.Run(t, lb.Config{Listeners: append(testbed.Listening(lb.HTTP), extra)})
	b.Put("team", testbed.Site(t, "shop", lb.Route{Listener: "extra"}))
	services := b.Owner("team").Services()
	b.Config.Listeners = b.Config.Listeners[:1]
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	backup, err := b.Backup()
	require.NoError(t, err)

	fresh := testbed.Serve(t)
	fresh.Live(fresh.Restore(t.Context(), backup, ""))
	assert.Equal(t, services, fresh.Owner("team").Services())
}
