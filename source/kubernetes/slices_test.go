package kubernetes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

// pod takes its conditions, ready, serving and terminating, as letters: t, f, or - for one that is left out.
func pod(name, uid, ip, conditions string) discoveryv1.Endpoint {
	value := map[byte]*bool{'t': new(true), 'f': new(false)}
	return discoveryv1.Endpoint{
		Addresses: []string{ip}, TargetRef: &corev1.ObjectReference{Name: name, UID: types.UID(uid)},
		Conditions: discoveryv1.EndpointConditions{Ready: value[conditions[0]], Serving: value[conditions[1]], Terminating: value[conditions[2]]},
	}
}

func slice(version string, port int32, pods ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, AddressType: discoveryv1.AddressTypeIPv4, Endpoints: pods,
		Ports: []discoveryv1.EndpointPort{{Name: new("dns"), Port: new(int32(53)), Protocol: new(corev1.ProtocolUDP)}, {Name: new("http"), Port: &port}, {Name: new("unset")}},
	}
	if strings.Contains(pods[0].Addresses[0], ":") {
		s.AddressType = discoveryv1.AddressTypeIPv6
	}
	return s
}

func show(endpoints []lb.Endpoint) (lines []string) {
	for _, e := range endpoints {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(e.ID, " ", e.Address, " ", e.Phase)))
	}
	return lines
}

func TestEveryCombinationOfConditions(t *testing.T) {
	for conditions, want := range map[string][2]lb.Phase{ // beside a ready pod, and alone
		"ttf": {}, "---": {}, "tff": {},
		"ftt": {lb.PhaseDraining}, "ttt": {lb.PhaseDraining}, "f-t": {lb.PhaseDraining},
		"fft": {lb.PhaseStopped, lb.PhaseStopped}, "tft": {lb.PhaseStopped, lb.PhaseStopped},
		"fff": {lb.PhaseUnready, lb.PhaseUnready}, "ftf": {lb.PhaseUnready, lb.PhaseUnready}, "f--": {lb.PhaseUnready, lb.PhaseUnready},
	} {
		a := slice("1", 80, pod("a", "1", "10.0.0.1", conditions))
		ready := slice("2", 80, pod("b", "2", "10.0.0.2", "ttf"))
		assert.Equal(t, want[0], kubernetes.Endpoints([]*discoveryv1.EndpointSlice{a, ready}, "http", false)[0].Phase, conditions)
		assert.Equal(t, want[1], kubernetes.Endpoints([]*discoveryv1.EndpointSlice{a}, "http", false)[0].Phase, conditions)
	}
}

func TestIdentityIsThePod(t *testing.T) {
	list := []*discoveryv1.EndpointSlice{
		slice("10", 81, pod("moving", "m", "10.0.0.1", "ttf"), pod("db-0", "old", "10.0.0.2", "ftt")),
		slice("9", 80, pod("moving", "m", "10.0.0.1", "fff"), pod("db-0", "123e4567-e89b-42d3-a456-426614174000", "10.0.0.2", "ttf"), discoveryv1.Endpoint{Addresses: []string{"10.0.0.3", "10.0.0.4"}}),
		slice("11", 80, pod("moving", "m", "fd00::1", "ttf"), pod("six", "s", "fd00::2", "ttf")),
	}
	assert.Equal(t, []string{
		"10.0.0.3:80 10.0.0.3:80", "db-0:123e4567 10.0.0.2:80", "db-0:old 10.0.0.2:81 draining", "moving:m 10.0.0.1:81", "six:s [fd00::2]:80",
	}, show(kubernetes.Endpoints(list, "http", false)))
	assert.Contains(t, show(kubernetes.Endpoints(list, "http", true)), "moving:m [fd00::1]:80")
	for _, port := range []string{"dns", "unset", "other", ""} {
		assert.Empty(t, kubernetes.Endpoints(list, port, false), port)
	}
}
