package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/lbctl/lbctl/lb"
)

// Operator has what the source's own options ask for.
type Operator struct {
	// DefaultCertificate is the "namespace/name" of the Secret for the clients that no other certificate fits.
	DefaultCertificate string
	// TCPServices has, for each of some listeners, a text that [ParseTCPService] takes.
	TCPServices map[string]string
}

func (d *draft) addDefaultCertificate() {
	key := d.Operator.DefaultCertificate
	if key == "" {
		return
	}
	s := d.Secret(key)
	if s == nil {
		d.Fault("", "default_certificate", fmt.Errorf("there is no Secret %.300s in the namespaces that are followed", key))
		return
	}
	d.Certificates = append(d.Certificates, lb.Certificate{Name: "_default", PEM: d.parse(s).pem, Default: true})
}

// A TCPService is the port of a Service that gets all of a listener's connections.
type TCPService struct {
	Namespace, Name, Port string
	SendsProxy            bool
}

var tcpService = regexp.MustCompile(`^([-a-z0-9]+)/([-a-z0-9]+):([-a-z0-9]+)(:PROXY)?$`)

// ParseTCPService takes "NAMESPACE/NAME:PORT", and after it ":PROXY" if the pods want that protocol.
func ParseTCPService(text string) (TCPService, error) {
	parts := tcpService.FindStringSubmatch(text)
	if parts == nil {
		return TCPService{}, fmt.Errorf("%.300q must be NAMESPACE/NAME:PORT, or that and :PROXY", text)
	}
	return TCPService{Namespace: parts[1], Name: parts[2], Port: parts[3], SendsProxy: parts[4] != ""}, nil
}

func (d *draft) addTCPServices() {
	for _, listener := range slices.Sorted(maps.Keys(d.Operator.TCPServices)) {
		if err := d.addTCPService(listener); err != nil {
			d.Fault("", "tcp_services "+listener, err)
		}
	}
}

func (d *draft) addTCPService(listener string) error {
	wanted, err := ParseTCPService(d.Operator.TCPServices[listener])
	if err != nil {
		return err
	}
	service, port, err := d.findPort(wanted.Namespace, wanted.Name, wanted.Port)
	if err != nil {
		return err
	}
	set, readable := d.Settings("service "+keyOf(service), service.Annotations)
	if !readable {
		return errors.New("its Service has annotations that cannot be enforced")
	}
	s := settingsFor(set.Service, service, port, lb.Service{Protocol: lb.TCP})
	s.Name, s.Routes = "tcp_"+listener, []lb.Route{{Listener: listener}}
	if wanted.SendsProxy {
		s.SendProxy = cmp.Or(s.SendProxy, 1)
	}
	d.Add("tcp_services", s)
	d.feed(s.Name, Target{Key: keyOf(service), Port: port.Name})
	return nil
}
