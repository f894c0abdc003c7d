package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// Status is a fleet as one member sees it.
type Status struct {
	Name string `json:"name"`
	// Member is the one that sees it so, and Error is why that is not in touch.
	Member  string         `json:"member"`
	Error   string         `json:"error,omitempty"`
	Members []MemberStatus `json:"members"`
}

// MemberStatus is the state of one member.
type MemberStatus struct {
	Name string `json:"name"`
	// Live is whether it can be heard. If not, nothing else is known.
	Live bool `json:"live"`
	// Behind counts the changes that it has yet to apply.
	Behind uint64 `json:"behind"`
	// Ready is its [lb.Controller.Ready].
	Ready bool `json:"ready"`
	// Down lists, as "service/id", the endpoints that fail its checks: at most 2,000.
	Down []string `json:"down"`
}

// health is what a member's own HAProxy finds.
type health struct {
	Ready bool `json:"ready"`
	// Down maps each "service/id" to its node, and Unreachable lists the nodes on which all are down.
	Down        map[string]string `json:"down,omitempty"`
	Unreachable []string          `json:"unreachable,omitempty"`
}

const (
	reviewInterval = time.Second
	maxDown        = 2000
	// startLimit is how long an endpoint may be starting before it counts as down.
	startLimit = 5 * time.Second
)

// Status returns the present state.
func (m *Member) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := Status{Name: m.options.Name, Member: m.options.Member, Members: []MemberStatus{}}
	if m.session == nil {
		status.Error = m.fault.Error()
	}
	for _, name := range m.replica.Members() {
		s := MemberStatus{Name: name, Down: []string{}}
		if p := m.peers[name]; p != nil {
			s.Live = true
			s.Ready = p.health.Ready
			s.Behind = m.report.Sequence - min(p.Sequence, m.report.Sequence)
			s.Down = append(s.Down, slices.Sorted(maps.Keys(p.health.Down))...)
		}
		status.Members = append(status.Members, s)
	}
	return status
}

// observe also reports whether time alone may change what it found.
func observe(status lb.Status) (h health, unsettled bool) {
	h = health{Ready: status.Ready, Down: map[string]string{}}
	up := map[string]bool{"": true}
	nodes := map[string]bool{}
	for _, service := range status.Services {
		for _, e := range service.Endpoints {
			unsettled = unsettled || e.State == lb.Starting && time.Since(e.Since) <= startLimit
			if e.State == lb.Serving {
				up[e.Node] = true
			} else if e.State == lb.Down || e.State == lb.Starting && time.Since(e.Since) > startLimit {
				nodes[e.Node] = true
				if len(h.Down) < maxDown {
					h.Down[e.Service+"/"+e.ID] = e.Node
				}
			}
		}
	}
	maps.DeleteFunc(nodes, func(node string, _ bool) bool { return up[node] })
	h.Unreachable = slices.Sorted(maps.Keys(nodes))
	return h, unsettled
}

// review keeps this member's health current, and raises the problems that come of comparing the members.
// A problem must last through two looks, since their checks do not run in step.
func (m *Member) review(ctx context.Context) {
	stirred := make(chan struct{}, 1)
	defer func() {
		for open := true; open; {
			_, open = <-stirred
		}
	}()
	go func() {
		defer close(stirred)
		for range m.controller.Watch(ctx) {
			wake.Nudge(stirred)
		}
	}()
	var seen, raised map[problem]error
	for unsettled := true; ctx.Err() == nil; wake.Pause(ctx, reviewInterval) {
		select {
		case <-stirred:
			unsettled = true
		default:
		}
		if unsettled { // a look at every endpoint is too dear for each idle second
			var h health
			h, unsettled = observe(m.controller.Status())
			unsettled = unsettled || !h.Ready
			m.update(func() { m.health = encode(h) })
		}
		now := m.problems()
		for p := range raised {
			if now[p] == nil {
				m.replica.SetProblem(string(p.kind), p.subject, nil)
			}
		}
		raised = maps.Clone(now)
		maps.DeleteFunc(raised, func(p problem, _ error) bool { return seen[p] == nil })
		for p, err := range raised {
			m.replica.SetProblem(string(p.kind), p.subject, err)
		}
		seen = now
	}
}

type problem struct {
	kind    lb.ProblemKind
	subject string
}

func (m *Member) problems() map[problem]error {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := map[problem]error{}
	if m.session == nil {
		return found
	}
	var live []string
	for _, name := range m.replica.Members() {
		if p := m.peers[name]; p == nil {
			found[problem{ProblemMemberUnheard, name}] = fmt.Errorf("its HAProxy may be serving an old state, so no change is confirmed until it is back, or \"lbctl retire %s\" is run", name)
		} else if p.health.Ready {
			live = append(live, name)
		}
	}
	nodes := map[string][]string{}
	endpoints := map[string][]string{}
	for _, name := range live {
		for _, node := range m.peers[name].health.Unreachable {
			nodes[node] = append(nodes[node], name)
		}
	}
	for _, name := range live {
		for endpoint, node := range m.peers[name].health.Down {
			if cut := nodes[node]; len(cut) == len(live) || !slices.Contains(cut, name) { // its node does not tell the story
				endpoints[endpoint] = append(endpoints[endpoint], name)
			}
		}
	}
	for _, down := range []map[string][]string{nodes, endpoints} {
		for subject, members := range down {
			if len(members) < len(live) {
				found[problem{ProblemMembersDisagree, subject}] = fmt.Errorf("only %s cannot reach %s", strings.Join(members, " and "), subject)
			}
		}
	}
	return found
}
