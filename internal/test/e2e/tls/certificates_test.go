package tls_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// certificateStep returns what Explain says of the certificate that a host gets.
func certificateStep(t *testing.T, b *testbed.Balancer, host string) lb.Step {
	t.Helper()
	found, err := b.Explain(t.Context(), "https://"+host)
	require.NoError(t, err)
	step := found[0].Steps[1]
	require.Equal(t, "certificate", step.Stage)
	return step
}

// Each mix has a host of its own, and an exact and a wildcard certificate for each kind of key, in any of three states.
func TestAValidCertificateIsServedInEveryMixOfDatesNamesAndKeys(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	const absent, valid, expired = 0, 1, 2
	var list []lb.Certificate
	want := map[string]string{}
	for mix := 1; mix < 3*3*3*3; mix++ {
		host := fmt.Sprintf("a.mix%d.test", mix)
		want[host] = "expired"
		for place, states := 0, mix; place < 4; place, states = place+1, states/3 {
			spec := testbed.CertSpec{Hosts: []string{host}, Begins: -2 * time.Hour, RSA: place%2 == 0}
			if place >= 2 {
				spec.Hosts = []string{"*" + host[1:]}
			}
			switch states % 3 {
			case absent:
				continue
			case valid:
				spec.Label, spec.Ends = "valid", time.Hour
				want[host] = "valid"
			case expired:
				spec.Label, spec.Ends = "expired", -time.Hour
			}
			list = append(list, lb.Certificate{Name: fmt.Sprint(host, place), PEM: spec.Issue(t).PEM()})
		}
	}
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS), Services: []lb.Service{testbed.Shop(a)}})
	worker := b.Worker()
	b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: list}))
	assert.Equal(t, worker, b.Worker())

	for range 2 {
		for host, label := range want {
			assert.Equal(t, label, testbed.Served(b.Address, host), host)
			assert.Equal(t, label == "valid", certificateStep(t, b, host).OK, host)
		}
		assert.Equal(t, "expired", testbed.Served(b.Address, "b.mix55.test"), "a wildcard passes over only the host that has better")
		b.ForceReload("a")
	}
	assert.Empty(t, b.Records(lb.KindRepaired))
}

func TestTheChoiceOfCertificateFollowsTheClock(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS)})
	worker := b.Worker()
	assert.Contains(t, certificateStep(t, b, "a.shop.test").Detail, "placeholder")
	issue := func(label, host string, begins, ends time.Duration) lb.Certificate {
		spec := testbed.CertSpec{Label: label, Hosts: []string{host}, Begins: begins, Ends: ends}
		return lb.Certificate{Name: label, PEM: spec.Issue(t).PEM()}
	}
	const soon = 4 * time.Second
	b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: []lb.Certificate{
		issue("wildcard", "*.shop.test", -time.Hour, time.Hour),
		issue("ending", "a.shop.test", -time.Hour, soon),
		issue("coming", "b.shop.test", soon, time.Hour),
		issue("present", "c.shop.test", -time.Hour, time.Hour),
		issue("future", "c.shop.test", time.Hour, 2*time.Hour),
		issue("alone", "old.test", -2*time.Hour, -time.Hour),
	}}))
	testbed.Eventually(t, "the dates have passed", func() bool {
		return testbed.Served(b.Address, "a.shop.test") == "wildcard" && testbed.Served(b.Address, "b.shop.test") == "coming"
	})
	assert.Equal(t, "present", testbed.Served(b.Address, "c.shop.test"))
	assert.Equal(t, worker, b.Worker())

	problems := map[string]string{}
	for _, p := range b.Status().Problems {
		assert.Equal(t, lb.ProblemCertificateInvalid, p.Kind)
		problems[p.Subject] = p.Message
	}
	assert.Len(t, problems, 3)
	assert.Contains(t, problems["certificate ending"], "it expired at")
	assert.Contains(t, problems["certificate alone"], "it expired at")
	assert.Contains(t, problems["certificate future"], "it is not valid until")
	assert.Contains(t, certificateStep(t, b, "A.shop.test.").Detail, "wildcard is for a.shop.test")
	assert.Contains(t, certificateStep(t, b, "old.test").Detail, "clients get alone, which expired at")
}

func TestTheFoldersOfACMEClientsAndMkcertAreReadWhole(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	ca := testbed.NewCert(t, "ca", "ca.test")
	// A layout has the name of each file, and its parts: L is the leaf, K its key, C the CA's certificate and S the CA's key.
	layouts := map[string]map[string]string{
		"acmesh":    {"HOST.cer": "L", "HOST.key": "K", "fullchain.cer": "LC", "ca.cer": "C", "HOST.conf": "", "HOST.csr": ""},
		"home":      {"HOST_ecc/HOST.cer": "L", "HOST_ecc/HOST.key": "K", "HOST_ecc/fullchain.cer": "LC", "HOST_ecc/ca.cer": "C", "ca/account.key": "S"},
		"installed": {"cert.pem": "L", "key.pem": "K", "fullchain.pem": "LC"},
		"lego":      {"HOST.crt": "LC", "HOST.issuer.crt": "C", "HOST.key": "K", "HOST.json": ""},
		"mkcert":    {"HOST+2.pem": "L", "HOST+2-key.pem": "K", "rootCA.pem": "C", "rootCA-key.pem": "S"},
		"named":     {"cert.pem": "L", "key.pem": "K"},
	}
	var folders []string
	for tool, files := range layouts {
		leaf := testbed.NewCert(t, tool, tool+".test")
		parts := strings.NewReplacer("L", leaf.Chain, "K", leaf.Key, "C", ca.Chain, "S", ca.Key)
		for name, content := range files {
			testbed.Write(t, filepath.Join(dir, tool, strings.ReplaceAll(name, "HOST", tool+".test")), parts.Replace(content))
		}
		folders = append(folders, filepath.Join(dir, tool))
	}
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS, folders...)})

	for tool, length := range map[string]int{"acmesh": 2, "home": 2, "installed": 2, "lego": 2, "mkcert": 1, "named": 1} {
		conn, err := tls.Dial("tcp", b.Address, testbed.AnyCert(tool+".test")) //nolint:noctx // on loopback
		require.NoError(t, err)
		chain := conn.ConnectionState().PeerCertificates
		require.NoError(t, conn.Close())
		assert.Equal(t, tool, chain[0].Subject.CommonName)
		assert.Len(t, chain, length, tool)
	}
	assert.Empty(t, b.Status().Problems)
	assert.Len(t, b.Status().Certificates, len(layouts))
	assert.Contains(t, certificateStep(t, b, "ca.test").Detail, "which is not for ca.test")
}

func TestACertificateWithANegativeSerialNumberIsServed(t *testing.T) {
	t.Parallel()
	cert := testbed.NewCert(t, "negative", "shop.test")
	block, _ := pem.Decode([]byte(cert.Chain))
	const serial = 15 // after the headers of the certificate and its signed part, the version, and its own
	require.Equal(t, byte(2), block.Bytes[serial-2], "the tag of an integer")
	block.Bytes[serial] = 0x81
	negative := lb.Certificate{Name: "negative", PEM: string(pem.EncodeToMemory(block)) + cert.Key}

	for _, isDefault := range []bool{false, true} {
		b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS)})
		worker := b.Worker()
		negative.Default = isDefault
		b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: []lb.Certificate{negative}}))
		assert.Contains(t, testbed.Served(b.Address, "shop.test"), "negative serial number", "which Go's client refuses")
		assert.Equal(t, isDefault, strings.Contains(testbed.Served(b.Address, "other.test"), "negative serial number"))
		assert.True(t, certificateStep(t, b, "shop.test").OK)
		assert.Equal(t, worker, b.Worker())
		assert.Empty(t, b.Status().Problems)
	}
}

func TestAFileThatListenersShareIsOneProblem(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	for _, name := range []string{"a", "b"} {
		spec := testbed.CertSpec{Label: name, Begins: -2 * time.Hour, Ends: -time.Hour}
		testbed.Write(t, filepath.Join(dir, name+".pem"), spec.Issue(t).PEM())
	}
	second := lb.Listener{Name: "second", Bind: testbed.Address(), Protocol: lb.HTTPS, Certificates: []string{dir}}
	b := testbed.Run(t, lb.Config{Listeners: append(testbed.Listening(lb.HTTPS, dir), second)})
	assert.Len(t, b.Problems(lb.ProblemCertificateInvalid), 2)
}

func TestAHostsOwnRSACertificateWinsOverAnECDSAWildcard(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS), Services: []lb.Service{testbed.Shop(a)}})
	own := testbed.CertSpec{Label: "own", Hosts: []string{"a.shop.test"}, Ends: time.Hour, RSA: true}.Issue(t)
	wild := lb.Certificate{Name: "wild", PEM: testbed.NewCert(t, "wild", "*.shop.test").PEM()}
	b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: []lb.Certificate{wild, {Name: "own", PEM: own.PEM()}}}))
	for range 2 {
		assert.Equal(t, []string{"own", "wild"}, []string{testbed.Served(b.Address, "a.shop.test"), testbed.Served(b.Address, "b.shop.test")})
		b.ForceReload("a")
	}
	b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: []lb.Certificate{wild}}))
	assert.Equal(t, "wild", testbed.Served(b.Address, "a.shop.test"))
}
