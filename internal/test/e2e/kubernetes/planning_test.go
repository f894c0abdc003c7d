package kubernetes_test

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/kubernetes"
)

func objectsThatAreNotOursLeadToNoPlan(s space) {
	var plans atomic.Int64
	count := func(*networkingv1.Ingress, string, *lb.Route, *lb.Service) error {
		plans.Add(1)
		return nil
	}
	options := s.options(s.name)
	options.Annotations = map[string]kubernetes.AnnotationFunc{"example.com/count": count}
	s.serve("web")
	s.ingress("ours", s.name, "example.com/count: x", "rules: ["+rule("ours.test", "Prefix / web")+", "+rule("late.test", "Prefix / late")+"]")
	b := s.run(options)
	awaitAnswer(b, "ours.test", "/", "web")
	awaitNote := func(name, text string) {
		testbed.Eventually(s.T, "why says of "+name+" that "+text, func() bool {
			found, _ := b.Explain(s.Context(), s.name+"/"+name)
			return strings.Contains(fmt.Sprint(found), text)
		})
	}

	const rounds = 15
	before := plans.Load()
	cert := testbed.NewCert(s.T, "theirs", "theirs.test")
	for i := range rounds {
		name := fmt.Sprint("theirs-", i)
		s.secret(name, cert)
		s.k.Apply(s.T, testbed.ServiceOf(s.name, name, ""))
		s.ingress(name, "another", "", "rules: ["+rule("theirs.test", "Prefix / "+name)+"]")
		awaitNote(name, "it has no annotation")
		awaitNote(name, `its class is "another"`)
	}
	assert.Less(s, plans.Load()-before, int64(rounds), "a few come of the replica's own Lease")

	s.serve("late")
	awaitAnswer(b, "late.test", "/", "late")
	s.ingress("theirs-0", s.name, "", "rules: ["+rule("theirs.test", "Prefix / web")+"]")
	awaitAnswer(b, "theirs.test", "/", "web")
	s.ingress("theirs-0", "another", "", "rules: ["+rule("theirs.test", "Prefix / web")+"]")
	awaitAnswer(b, "theirs.test", "/", "404")
}
