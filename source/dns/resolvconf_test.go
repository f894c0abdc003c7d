package dns_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/source/dns"
)

func TestNamesAreTriedInTheOrderOfResolvConf(t *testing.T) {
	t.Setenv("RES_OPTIONS", "")
	t.Setenv("LOCALDOMAIN", "")
	require.NoError(t, os.Unsetenv("LOCALDOMAIN"))
	names := func(text, name string) string {
		_, names, err := dns.ReadResolvConf(text, "box.home.test", name)
		require.NoError(t, err)
		return strings.Join(names, " ")
	}
	for _, c := range []struct{ text, name, want string }{
		{"", "shop", "shop.home.test. shop."},
		{"search a b.", "shop", "shop.a. shop.b. shop."},
		{"search a b", "shop.eu", "shop.eu. shop.eu.a. shop.eu.b."},
		{"search a b", "shop.", "shop."},
		{"search a\noptions ndots:2", "shop.eu", "shop.eu.a. shop.eu."},
		{"search a\noptions ndots:0", "shop", "shop. shop.a."},
		{"search a\nsearch b\n#search c\n;search d", "shop", "shop.b. shop."},
		{"search a b\ndomain c d", "shop", "shop.c. shop."},
		{"domain c\nsearch a b", "shop", "shop.a. shop.b. shop."},
		{"search .", "shop", "shop."},
		{"search a . b", "shop", "shop.a. shop. shop.b."},
		{"search a\noptions no-tld-query", "shop", "shop.a."},
		{"search a\noptions no-tld-query ndots:5", "shop.eu", "shop.eu.a. shop.eu."},
		{"search " + strings.Repeat("long.", 51) + " b", "shop", "shop.b. shop."},
	} {
		assert.Equal(t, c.want, names(c.text, c.name), c.text)
	}

	t.Setenv("LOCALDOMAIN", "x y")
	t.Setenv("RES_OPTIONS", "ndots:2")
	assert.Equal(t, "shop.eu.x. shop.eu.y. shop.eu.", names("search a\noptions ndots:1", "shop.eu"))
}

func TestServersAreThoseOfResolvConf(t *testing.T) {
	for text, want := range map[string][]string{
		"": {"127.0.0.1:53"},
		"nameserver 127.0.0.2\nnameserver ::1\nnameserver 127.0.0.3\nnameserver 127.0.0.4": {"127.0.0.2:53", "[::1]:53", "127.0.0.3:53"},
	} {
		servers, _, err := dns.ReadResolvConf(text, "box", "shop")
		require.NoError(t, err)
		assert.Equal(t, want, servers)
	}
}
