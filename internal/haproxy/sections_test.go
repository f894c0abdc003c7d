package haproxy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatIsReadOfAUsersConfig(t *testing.T) {
	f := Files{Base: filepath.Join(t.TempDir(), "haproxy.cfg")}
	require.NoError(t, os.WriteFile(f.Base, []byte("global\r\n"+`
	presetenv ROOT /var
	presetenv ROOT /other
	chroot "$ROOT"/my\ '$dir' # "a comment"
	user "${LBCTL_NOT_SET-nobody}"
	server-state-base /state
	server-state-file servers
defaults stateful
	mode http
	option idle-close-on-response
	load-server-state-from-file global
defaults
	mode http
listen a from stateful
	server-template t 3-4 127.0.0.1:1 disabled
	server-template dns 2 shop.test:80 resolvers x
	server off 127.0.0.1:2 disabled
listen b
userlist people
	user ada
`), 0o600))
	base := f.BaseConfig(t.Context())
	assert.Equal(t, []string{"/var/my $dir", "nobody"}, []string{base.Chroot, base.User})

	a := f.Existing("a")
	require.NoError(t, a.Fault)
	assert.Equal(t, [][]string{{"t3", "t4"}, {"off"}, {"/state/servers"}}, [][]string{a.Slots, a.Disabled, {a.StateFile}})
	require.ErrorContains(t, f.Existing("b").Fault, `haproxy.cfg:19 has "listen b": add "load-server-state-from-file global"`)
	require.Len(t, f.Advice(), 1)
	assert.Contains(t, f.Advice()[0], `"listen b"`)
}
