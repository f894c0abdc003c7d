package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// A listener has a follower with no engine, and the services and notes that its reports add up to.
type listener struct {
	*follower
	memory   roster.Memory
	services map[string]lb.Service
}

func newListener() *listener {
	f := &follower{containers: map[string]*tracked{}, projects: newProjects(nil), own: &tracked{}}
	f.checks.running = map[checkKey]*ownCheck{}
	f.checks.spawn = func(func(context.Context)) context.CancelFunc { return func() {} }
	return &listener{follower: f, services: map[string]lb.Service{}}
}

// hear takes a report, and returns whether it was whole.
func (l *listener) hear(t *testing.T) bool {
	r, covered := l.gather(&l.memory)
	maps.DeleteFunc(l.services, func(name string, _ lb.Service) bool { return covered.hasService(name) })
	for _, s := range r.Services {
		require.True(t, covered.hasService(s.Name), s.Name)
		l.services[s.Name] = s
	}
	return covered.isWhole
}

// silenced has a container count as being inspected, so that the follower does not ask its engine.
func (l *listener) silenced(id string) *tracked {
	c := l.track(id)
	c.inspecting, c.stale = true, false
	return c
}

func pick[T any](dice *rand.Rand, among ...T) T { return among[dice.IntN(len(among))] }

// randomContainer has few names to choose from, so that containers clash in every way.
func randomContainer(dice *rand.Rand, id int) container.InspectResponse {
	given := map[string]string{
		"lbctl.service":       fmt.Sprint("s", dice.IntN(8)),
		"lbctl.host":          pick(dice, "a.test", "b.test"),
		"lbctl.port":          "80",
		"lbctl.weight":        pick(dice, "1", "1", "1", "bad"),
		"lbctl.health.path":   pick(dice, "/", "/up"),
		labels.ComposeProject: pick(dice, "blue", "green"),
		labels.ComposeService: fmt.Sprint("app", dice.IntN(8)),
	}
	switch dice.IntN(6) {
	case 0:
		given["lbctl.allow"] = "10.0.0.0/8"
	case 1:
		delete(given, "lbctl.host")
		delete(given, "lbctl.health.path")
	case 2:
		clear(given)
	}
	host := &container.HostConfig{}
	if id > 0 && dice.IntN(6) == 0 {
		host.NetworkMode = container.NetworkMode(fmt.Sprint("container:", id-1))
	}
	return container.InspectResponse{
		ID:         fmt.Sprint(id),
		Name:       fmt.Sprint("/c", dice.IntN(12)),
		Created:    time.Unix(int64(id), 0).Format(time.RFC3339),
		Config:     &container.Config{Labels: given},
		HostConfig: host,
	}
}

// randomInspection gives a container a new state, and now and then a new name.
func randomInspection(dice *rand.Rand, c *container.InspectResponse) inspection {
	if dice.IntN(12) == 0 {
		c.Name = fmt.Sprint("/c", dice.IntN(12))
	}
	status := pick(dice, container.StateRunning, container.StateRunning, container.StateExited)
	c.State = &container.State{Status: status, Running: status == container.StateRunning, StartedAt: c.Created}
	bridge := &network.EndpointSettings{IPAddress: netip.MustParseAddr(fmt.Sprint("127.0.0.", 1+dice.IntN(200)))}
	c.NetworkSettings = &container.NetworkSettings{Networks: map[string]*network.EndpointSettings{"bridge": bridge}}
	result := inspection{id: c.ID, result: *c}
	switch n := dice.IntN(100); {
	case n < 15:
		result.err = errdefs.ErrNotFound
	case n == 15:
		result.err = errors.New("the engine is busy")
	}
	return result
}

// randomStep returns something that happens to a follower. It keeps the engine's containers up to date.
func randomStep(t *testing.T, dice *rand.Rand, engine map[int]*container.InspectResponse, number int) func(*listener) {
	id := pick(dice, append(slices.Sorted(maps.Keys(engine)), number, number)...)
	if engine[id] == nil {
		engine[id] = new(randomContainer(dice, id))
	}
	key := fmt.Sprint(id)
	switch dice.IntN(8) {
	case 0:
		actor := events.Actor{ID: key, Attributes: map[string]string{"signal": "15"}}
		event := events.Message{Action: pick(dice, events.ActionKill, events.ActionDie), Actor: actor, TimeNano: time.Now().UnixNano()}
		return func(l *listener) {
			l.silenced(key)
			l.handleEvent(t.Context(), event)
		}
	case 1: // time passes
		return func(l *listener) {
			if c := l.silenced(key); !c.stopBy.IsZero() {
				c.stopBy = time.Now()
				clear(c.signals)
			}
			if len(l.removed) > 0 {
				l.removed[0].until = time.Now()
			}
		}
	case 2:
		return func(l *listener) {
			for check := range l.checks.running {
				l.handleVerdict(verdict{checkKey: check})
			}
		}
	}
	result := randomInspection(dice, engine[id])
	if errdefs.IsNotFound(result.err) {
		delete(engine, id)
	}
	return func(l *listener) {
		l.silenced(fmt.Sprint(id - 1))
		l.silenced(key)
		l.handleInspection(t.Context(), result)
	}
}

func TestReportsOfWhatHasChangedAddUpToAWholeOne(t *testing.T) {
	partial := 0
	for seed := range uint64(150) {
		dice := rand.New(rand.NewPCG(seed, 1))
		engine := map[int]*container.InspectResponse{}
		scoped, whole := newListener(), newListener()
		for number := range 60 {
			step := randomStep(t, dice, engine, number)
			step(scoped)
			step(whole)
			if dice.IntN(4) == 0 {
				continue
			}
			whole.changed.isWhole = true
			whole.hear(t)
			if !scoped.hear(t) {
				partial++
			}
			require.Equal(t, whole.services, scoped.services, "seed %d, step %d", seed, number)
			require.ElementsMatch(t, whole.notes, scoped.notes, "seed %d, step %d", seed, number)
			require.Len(t, scoped.checks.running, len(whole.checks.running), "seed %d, step %d", seed, number)
		}
	}
	require.Greater(t, partial, 5000, "most reports are not whole")
}
