package dns

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// A config says which servers to ask, and for which names.
type config struct {
	servers []string
	search  []string
	ndots   int
	// noTLDQuery keeps a name without a dot from being tried as it is.
	noTLDQuery bool
}

// config is read for each look-up, since DHCP and VPNs rewrite the file.
func (s *source) config() (config, error) {
	if len(s.Servers) > 0 {
		return config{servers: withPorts(s.Servers)}, nil
	}
	text, err := os.ReadFile(s.resolvConf)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return config{}, err
	}
	hostname, _ := os.Hostname() // without one there is no local domain
	return parseResolvConf(string(text), hostname)
}

// parseResolvConf adds what resolv.conf(5) asks for and the library leaves out: the defaults, the environment and no-tld-query.
func parseResolvConf(text, hostname string) (config, error) {
	const maxServers = 3
	_, localDomain, _ := strings.Cut(hostname, ".")
	lines := []string{"search " + localDomain} // of several, the last counts
	lines = append(lines, strings.Split(text, "\n")...)
	lines = append(lines, "options "+os.Getenv("RES_OPTIONS"))
	if domains, ok := os.LookupEnv("LOCALDOMAIN"); ok {
		lines = append(lines, "search "+domains)
	}
	parsed, err := dns.ClientConfigFromReader(strings.NewReader(strings.Join(lines, "\n")))
	if err != nil {
		return config{}, err
	}

	servers := parsed.Servers[:min(len(parsed.Servers), maxServers)]
	if len(servers) == 0 {
		servers = []string{"127.0.0.1"}
	}
	noTLDQuery := slices.ContainsFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "options") && slices.Contains(strings.Fields(line), "no-tld-query")
	})
	return config{servers: withPorts(servers), search: parsed.Search, ndots: parsed.Ndots, noTLDQuery: noTLDQuery}, nil
}

func withPorts(servers []string) (addresses []string) {
	for _, server := range servers {
		if _, _, err := net.SplitHostPort(server); err != nil {
			server = net.JoinHostPort(server, "53")
		}
		addresses = append(addresses, server)
	}
	return addresses
}

// names returns the full names to try for a name, in order. The library's NameList mistakes the root domain in a search list.
func (c config) names(name string) (names []string) {
	if dns.IsFqdn(name) {
		return []string{name}
	}
	try := func(domain string) {
		full := dns.Fqdn(name + "." + strings.Trim(domain, "."))
		if _, ok := dns.IsDomainName(full); ok && !slices.Contains(names, full) {
			names = append(names, full)
		}
	}
	dots := strings.Count(name, ".")
	if dots >= c.ndots {
		try(".")
	}
	for _, domain := range c.search {
		try(domain)
	}
	if dots > 0 || len(c.search) == 0 || !c.noTLDQuery {
		try(".")
	}
	return names
}
