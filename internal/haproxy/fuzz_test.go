package haproxy

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/render"
)

// FuzzReplies holds that no reply makes a parser panic, or return what its callers could not use.
func FuzzReplies(f *testing.F) {
	random := rand.New(rand.NewPCG(15, 16))
	for _, reply := range []string{
		"1\n# be_id\n4 b 1 s2 127.0.0.1 2 0 100 100 0 6 3 3 6 0 0 0 - 19001 -\n4 b 2 s1 ::1 0 5 0 0 0 1 0 0 6 0 0 0 - 19002 -",
		"0x1 a.test/ shop\n0x2 / blog",
		`type=beg, case=sensitive, found=yes, idx=tree, key="/", value="b", type="str"`,
		"3236 master 1 [failed: 0] 0d 2.6\n# workers\n3245 worker 0 0d 2.6\n3238 worker 1 0d 2.6",
		"# pxname,svname,qcur,scur,slim,status,weight,type,last_chk\nb,s1,0,0,,UP,100,2,\"a, b\"\nb,BACKEND,0,0,9,UP,100,1,",
		"0x56: proto=tcpv4 fe=web be=b srv=s1 ts=00 ",
		"# /list\n/default.pem !*\n/AB-1.pem a.test\nSHA1 FingerPrint: AB",
		"backend shop\n[ALERT] (1) : config : parsing [f:2] : unknown\n",
	} {
		for range 100 {
			i, j := random.IntN(len(reply)), random.IntN(len(reply))
			f.Add(reply[:i] + reply[j:])
		}
	}
	f.Fuzz(func(t *testing.T, reply string) {
		if servers, err := parseServers(reply, func(string, Progress) {}); err == nil {
			require.True(t, slices.IsSortedFunc(servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) }))
		}
		if p, err := parseProcesses(reply); err == nil {
			require.Greater(t, slices.Min(p.Workers), 1, "these may be sent a signal")
		}
		for _, s := range parseSessions(reply) {
			require.Regexp(t, `^0x[0-9a-f]+$`, s.id, "it goes into a command")
		}
		_, _ = parseMap(reply)
		_, _ = parseEntry(reply, "/")
		_ = parseStats(reply, map[string]BackendStats{})
		_ = parseInfo(reply)
		_, _ = parseCertificates(reply, reply)
		require.NotNil(t, Blame([]byte(reply), "f", reply))
	})
}
