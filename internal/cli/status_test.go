package cli

import (
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/fleet"
)

func TestStatusSaysWhenThisMemberIsWithoutEtcd(t *testing.T) {
	var text strings.Builder
	table := statusTable{Writer: tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), painter: painterFor(&text)}
	table.members(&fleet.Status{Name: "edge", Member: "lb-1", Error: "no leader", Members: []fleet.MemberStatus{{Name: "lb-1"}, {Name: "lb-2"}}})
	require.NoError(t, table.Flush())
	assert.Regexp(t, `lb-1 \(this one\) +without etcd.*\nlb-2 +unheard`, text.String())
}
