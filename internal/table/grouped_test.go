package table_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/table"
)

type toy struct {
	Owner, Pet, Name string
	Lost             bool
}

func toyKey(t *toy) []byte { return table.Key(t.Owner, t.Pet, t.Name) }

func TestAGroupedTableAnswersAsAPlainOneDoes(t *testing.T) {
	plain := table.New("toys", map[string]table.Index[toy]{
		table.Primary: toyKey,
		"lost":        table.Where(toyKey, func(t *toy) bool { return t.Lost }),
	})
	grouped := table.Group(plain, func(t *toy) table.Fields { return table.Fields{t.Owner, t.Pet, t.Name} })
	plainDB, groupedDB := table.Open(plain), table.Open(grouped)
	dice := rand.New(rand.NewPCG(1, 2))
	word := func() string { return []string{"a", "a1", "a10", "b"}[dice.IntN(4)] }
	agree := func(want, got table.View) {
		key := []string{word(), word(), word()}
		for n := range len(key) + 1 {
			for _, index := range []string{table.Primary, "lost"} {
				require.Equal(t, fmt.Sprint(plain.List(want, index, key[:n]...)), fmt.Sprint(grouped.List(got, index, key[:n]...)))
				require.Same(t, plain.First(want, index, key[:n]...), grouped.First(got, index, key[:n]...))
			}
		}
		require.Same(t, plain.Get(want, key...), grouped.Get(got, key...))
	}

	for round := range 300 {
		plainBefore, groupedBefore := plainDB.View(), groupedDB.View()
		a, b := plainDB.Begin(), groupedDB.Begin()
		for range 1 + dice.IntN(8) {
			row := &toy{Owner: word(), Pet: word(), Name: word(), Lost: dice.IntN(3) == 0}
			if old := plain.First(a.Reader(), table.Primary, row.Owner); old != nil && dice.IntN(2) == 0 {
				plain.Delete(a, old)
				grouped.Delete(b, old)
			} else {
				plain.Put(a, row)
				grouped.Put(b, row)
			}
			agree(a.Reader(), b.Reader())
		}
		require.Equal(t, a.Changed, b.Changed)
		if round%4 > 0 {
			a.Commit()
			b.Commit()
		}
		a.Abort()
		b.Abort()
		agree(plainBefore, groupedBefore)
		require.Equal(t, maps.Collect(plainDB.Dump(plainDB.View())), maps.Collect(groupedDB.Dump(groupedDB.View())))
	}
}
