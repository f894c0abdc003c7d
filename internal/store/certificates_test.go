package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/certs"
)

func TestTheIndexesOfCertificatesAnswerAsALookAtAllDoes(t *testing.T) {
	hosts := []string{"a.test", "b.test", "*.test", "a.b.test", "*.b.test", "other"}
	dice := rand.New(rand.NewPCG(1, 2))
	pick := func(among ...string) string { return among[dice.IntN(len(among))] }
	now := time.Now().Truncate(time.Second)
	date := func() time.Time { return now.Add(time.Duration(2*dice.IntN(4)-3) * time.Hour) }
	for range 300 {
		db := openTables()
		tx := db.Begin()
		settings.Put(tx, &Setup{})
		for i := range dice.IntN(8) {
			dates := []time.Time{date(), date()}
			slices.SortFunc(dates, time.Time.Compare)
			certificates.Put(tx, &certificate{
				Owner: pick(ConfigOwner, "team"), Name: fmt.Sprint(i), Listener: pick("", "web", "admin"),
				Bundle: certs.Bundle{
					Hosts: []string{pick(hosts...), pick(hosts...)}, KeyType: pick("RSA", "ECDSA"), Begins: dates[0], Expires: dates[1],
				},
			})
		}
		tx.Commit()
		v := View{db.View()}

		invalid := slices.DeleteFunc(certificates.List(v, primary), func(c *certificate) bool { return c.ValidAt(now) })
		require.ElementsMatch(t, invalid, v.outOfDate(now))
		served := v.CertificatePool().Served("web", nil)
		for _, host := range []string{"a.test", "c.test", "a.b.test", "c.b.test", "other", "none"} {
			require.Equal(t, served(host).Name, v.CertificateFor("web", host, nil).Name, host)
		}
	}
}
