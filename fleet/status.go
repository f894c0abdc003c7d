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
	for _, name := range m.store.Members() {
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

// observe sums up a Controller's status as its health. It also reports whether time alone may change what it found.
func observe(status lb.Status) (h health, needsRecheck bool) {
	h = health{Ready: status.Ready, Down: map[string]string{}}
	up := map[string]bool{"": true}
	nodes := map[string]bool{}
	for _, service := range status.Services {
		for _, e := range service.Endpoints {
			overdue := time.Since(e.Since) > startLimit
			switch {
			case e.State == lb.Serving, e.State == lb.Standby:
				up[e.Node] = true
			case e.State == lb.Starting && !overdue:
				needsRecheck = true
			case e.State == lb.Starting, e.State == lb.Down:
				nodes[e.Node] = true
				if len(h.Down) < maxDown {
					h.Down[e.Service+"/"+e.ID] = e.Node
				}
			}
		}
	}
	maps.DeleteFunc(nodes, func(node string, _ bool) bool { return up[node] })
	h.Unreachable = slices.Sorted(maps.Keys(nodes))
	return h, needsRecheck
}

// review keeps this member's health current, and raises the problems that come of comparing the members.
// A problem must last through two rounds, since their checks do not run in step.
func (m *Member) review(ctx context.Context) {
	statusChanged := make(chan struct{}, 1)
	defer func() {
		for open := true; open; {
			_, open = <-statusChanged
		}
	}()
	go func() {
		defer close(statusChanged)
		for range m.controller.Watch(ctx) {
			wake.Nudge(statusChanged)
		}
	}()

	var seen, raised map[problem]error
	needsRecheck := true
	for ctx.Err() == nil {
		select {
		case <-statusChanged:
			needsRecheck = true
		default:
		}
		if needsRecheck { // reading every endpoint costs too much to do each idle second
			var h health
			h, needsRecheck = observe(m.controller.Status())
			needsRecheck = needsRecheck || !h.Ready
			m.update(func() { m.health = encode(h) })
		}

		now := m.problems()
		for p := range raised {
			if now[p] == nil {
				m.store.Problems().Set(p.kind, p.subject, nil)
			}
		}
		raised = maps.Clone(now)
		maps.DeleteFunc(raised, func(p problem, _ error) bool { return seen[p] == nil })
		for p, err := range raised {
			m.store.Problems().Set(p.kind, p.subject, err)
		}
		seen = now
		wake.Pause(ctx, reviewInterval)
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
	for _, name := range m.store.Members() {
		p := m.peers[name]
		if p == nil {
			found[problem{ProblemMemberUnheard, name}] = fmt.Errorf("its HAProxy may be serving an old state, "+
				`so no change is confirmed until it is back, or "lbctl retire %s" is run`, name)
		} else if p.health.Ready {
			live = append(live, name)
		}
	}
	m.addDisagreements(found, live)
	return found
}

// addDisagreements adds a problem for each node or endpoint that is down for only some of the live members.
// The caller holds mu.
func (m *Member) addDisagreements(found map[problem]error, live []string) {
	// These list the members for which each is down.
	nodes := map[string][]string{}
	endpoints := map[string][]string{}
	for _, name := range live {
		for _, node := range m.peers[name].health.Unreachable {
			nodes[node] = append(nodes[node], name)
		}
	}
	for _, name := range live {
		for endpoint, node := range m.peers[name].health.Down {
			cutOff := nodes[node]
			reportedAsNode := len(cutOff) != len(live) && slices.Contains(cutOff, name)
			if !reportedAsNode {
				endpoints[endpoint] = append(endpoints[endpoint], name)
			}
		}
	}
	for _, down := range []map[string][]string{nodes, endpoints} {
		for subject, members := range down {
			if len(members) < len(live) {
				err := fmt.Errorf("only %s cannot reach %s", strings.Join(members, " and "), subject)
				found[problem{ProblemMembersDisagree, subject}] = err
			}
		}
	}
}
