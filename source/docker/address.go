package docker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/lbctl/lbctl/internal/input/labels"
)

var errManyNetworks = errors.New("choose one with lbctl.network")

// A locator finds the addresses of containers, as they are reached from here.
type locator struct {
	Options
	// own is the container that lbctl runs in, or nil.
	own *container.InspectResponse
}

// A place is where a container is reached.
type place struct {
	address string
	// network is empty for an address of the engine's machine.
	network string
}

// locate returns a container's place. Where there is a choice it names the candidates, and does not guess.
func (l locator) locate(t *tracked, set labels.Set) (place, error) {
	port, err := portOf(t.seen, set.Port)
	c := t.networked()
	switch {
	case err != nil:
		return place{}, err
	case c == nil:
		return place{}, errors.New("the container whose network it shares is not there")
	case c.HostConfig.NetworkMode.IsHost():
		return l.onHost("it has network_mode: host", port.Port())
	case l.Published && set.Network == "":
		return l.published(c.NetworkSettings.Ports[port], port)
	}
	name, err := l.networkOf(c, cmp.Or(set.Network, l.Network))
	if err != nil {
		return place{}, err
	}
	n := c.NetworkSettings.Networks[name]
	ip := cmp.Or(n.IPAddress, n.GlobalIPv6Address)
	if !ip.IsValid() {
		return place{}, fmt.Errorf("it has no address on the network %s", name)
	}
	return place{address: net.JoinHostPort(ip.String(), port.Port()), network: name}, nil
}

// onHost returns a port of the engine's machine, and takes the reason why that is needed.
func (l locator) onHost(reason, port string) (place, error) {
	host := l.HostAddress
	engine, err := client.ParseHostURL(l.Client.DaemonHost())
	switch {
	case host != "":
	case l.own == nil && err == nil && engine.Scheme == "tcp":
		host = engine.Hostname()
	case l.own != nil:
		const format = `%s, and lbctl is in a container, where 127.0.0.1 is not the host: add "host_address: %s" to the source`
		return place{}, fmt.Errorf(format, reason, l.gateway())
	}
	return place{address: net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)}, nil
}

// gateway returns the engine's machine as lbctl's own container sees it.
func (l locator) gateway() string {
	networks := l.own.NetworkSettings.Networks
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		if ip := networks[name].Gateway; ip.IsValid() {
			return ip.String()
		}
	}
	return "ADDRESS"
}

func portOf(c *container.InspectResponse, label string) (network.Port, error) {
	if label != "" {
		port, err := network.ParsePort(label)
		if err != nil || port.Num() == 0 || port.Proto() != network.TCP {
			return port, fmt.Errorf("lbctl.port: %.60q is not a TCP port", label)
		}
		return port, nil
	}

	var ports []network.Port
	for port := range c.Config.ExposedPorts {
		if port.Proto() == network.TCP {
			ports = append(ports, port)
		}
	}
	if len(ports) == 1 {
		return ports[0], nil
	}
	if len(ports) == 0 {
		return network.Port{}, errors.New("it exposes no TCP port: name one with lbctl.port")
	}
	slices.SortFunc(ports, func(a, b network.Port) int { return cmp.Compare(a.Num(), b.Num()) })
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = strconv.Itoa(int(p.Num()))
	}
	return network.Port{}, fmt.Errorf("it exposes the ports %s: choose one with lbctl.port", strings.Join(names, ", "))
}

// published takes the first IPv4 binding, or else the first. All lead to the same port of the container.
func (l locator) published(bindings []network.PortBinding, port network.Port) (place, error) {
	if len(bindings) == 0 {
		return place{}, fmt.Errorf("its port %s is not published", port.Port())
	}
	b := bindings[0]
	if i := slices.IndexFunc(bindings, func(b network.PortBinding) bool { return !b.HostIP.Is6() }); i >= 0 {
		b = bindings[i]
	}
	switch {
	case !b.HostIP.IsValid() || b.HostIP.IsUnspecified():
		return l.onHost("its port is published on the host", b.HostPort)
	case b.HostIP.IsLoopback() && l.own != nil && l.HostAddress == "":
		return place{}, errors.New("its port is published on the host's loopback, which lbctl's container cannot reach")
	default:
		return place{address: net.JoinHostPort(b.HostIP.String(), b.HostPort)}, nil
	}
}

// networkOf returns the name of the network on which to reach a container.
func (l locator) networkOf(c *container.InspectResponse, wanted string) (string, error) {
	networks := c.NetworkSettings.Networks
	names := slices.Sorted(maps.Keys(networks))
	composed := c.Config.Labels[labels.ComposeProject] + "_" + wanted // Compose's name for that network
	switch shared := slices.DeleteFunc(slices.Clone(names), l.lacks); {
	case len(names) == 0:
		return "", errors.New("it is on no network of its own")
	case networks[wanted] != nil:
		return wanted, nil
	case wanted != "" && networks[composed] != nil:
		return composed, nil
	case wanted != "":
		return "", fmt.Errorf("it is not on the network %.80q, but on %s", wanted, strings.Join(names, ", "))
	case len(names) == 1:
		return names[0], nil
	case len(shared) == 1:
		return shared[0], nil
	case len(shared) == 0:
		return "", errors.New(l.howToJoin(names...))
	default:
		return "", fmt.Errorf("it is on the networks %s: %w", strings.Join(shared, ", "), errManyNetworks)
	}
}

// lacks reports whether lbctl is in a container that is not on a network.
func (l locator) lacks(name string) bool {
	return l.own != nil && name != "" && l.own.NetworkSettings.Networks[name] == nil
}

// howToJoin gives the cure for a container on some networks, of which lbctl's has none.
func (l locator) howToJoin(names ...string) string {
	own := slices.Sorted(maps.Keys(l.own.NetworkSettings.Networks))
	const format = `it is on the network %s, and lbctl's container is not: add "%[2]s: {external: true}" to the networks of ` +
		`the app's Compose file and "%[2]s" to those of its service, or run "docker network connect %[3]s %[4]s"`
	return fmt.Sprintf(format, strings.Join(names, " and "), firstNamed(own), names[0], strings.TrimPrefix(l.own.Name, "/"))
}

// firstNamed prefers a network that someone has named, such as "proxy", to a project's default one.
func firstNamed(networks []string) string {
	i := slices.IndexFunc(networks, func(name string) bool { return !strings.HasSuffix(name, "_default") })
	if len(networks) == 0 {
		return "NETWORK"
	}
	return networks[max(i, 0)]
}

// doubtPort gives the cure for a container that exposes ports, but not the one in its label. It is empty for any other.
func doubtPort(c *container.InspectResponse, label string) string {
	port, _ := portOf(c, label)
	if _, isExposed := c.Config.ExposedPorts[port]; isExposed || len(c.Config.ExposedPorts) == 0 {
		return ""
	}
	var exposed []string
	for port := range c.Config.ExposedPorts {
		exposed = append(exposed, port.Port())
	}
	slices.Sort(exposed)
	const format = "see that it listens on port %s, which lbctl.port names: it exposes only %s"
	return fmt.Sprintf(format, port.Port(), strings.Join(exposed, ", "))
}
