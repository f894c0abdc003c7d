package cli

import (
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/lb"
)

func TestStatusSaysWhenThisMemberIsWithoutEtcd(t *testing.T) {
	var text strings.Builder
	table := statusTable{Writer: tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), painter: painterFor(&text)}
	table.members(&fleet.Status{Name: "edge", Member: "lb-1", Error: "no leader", Members: []fleet.MemberStatus{{Name: "lb-1"}, {Name: "lb-2"}}})
	require.NoError(t, table.Flush())
	assert.Regexp(t, `lb-1 \(this one\) +without etcd.*\nlb-2 +unheard`, text.String())
}

func TestStatusOfAServiceLeavesOutTheProblemsOfOthers(t *testing.T) {
	own := []lb.Problem{
		{Kind: lb.ProblemFlapping, Subject: "shop/a"}, {Kind: lb.ProblemRejected, Subject: "shop"},
		{Kind: lb.ProblemNodeUnreachable, Subject: "n1"}, {Kind: lb.ProblemRejected, Subject: "config"},
		{Kind: lb.ProblemHAProxyUnreachable, Subject: "haproxy"}, {Kind: lb.ProblemSourceFailing, Subject: "blog"},
	}
	others := []lb.Problem{
		{Kind: lb.ProblemServiceUnserved, Subject: "blog"}, {Kind: lb.ProblemRejected, Subject: "blog/b"},
		{Kind: lb.ProblemAddressConflict, Subject: "shop2"}, {Kind: lb.ProblemNodeUnreachable, Subject: "n2"},
	}
	status := narrow(lb.Status{
		Services: []lb.ServiceStatus{{Name: "blog"}, {Name: "shop", Endpoints: []lb.EndpointStatus{{Node: "n1"}}}, {Name: "shop2"}},
		Problems: slices.Concat(others, own),
		Holds:    []lb.HoldStatus{{Selector: lb.Selector{Service: "blog", ID: "b"}}},
	}, []string{"shop"})
	assert.Equal(t, own, status.Problems)
	assert.Len(t, status.Services, 1)
	assert.Empty(t, status.Holds)
}
