package store_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func TestAReleaseMustAskALoginServiceThatSpeaksHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lbtest.New(t, lb.Config{
			Listeners: []lb.Listener{{Name: "web", Bind: "80"}, {Name: "sql", Bind: "5432", Protocol: lb.TCP}},
			Services:  []lb.Service{testbed.Hosted("shop"), testbed.Hosted("sso"), {Name: "db", Routes: []lb.Route{{Listener: "sql"}}}},
		})
		vet := func(login string) error {
			shop := testbed.Hosted("shop")
			shop.ForwardAuth = &lb.ForwardAuth{Service: login}
			return lb.StoreOf(b.Controller).View().Vet([]lb.Service{shop})
		}
		require.NoError(t, vet("sso"))
		require.ErrorContains(t, vet("db"), "forward_auth asks db, which does not exist or is not HTTP")
		require.ErrorContains(t, vet("gone"), "forward_auth asks gone")
	})
}
