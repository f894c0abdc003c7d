package table_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/internal/valid"
)

type pet struct {
	Owner, Name string
	Lost        bool
}

func petKey(p *pet) []byte { return table.Key(p.Owner, p.Name) }

var pets = table.New("pets", map[string]table.Index[pet]{
	table.Primary: petKey,
	"lost":        table.Where(petKey, func(p *pet) bool { return p.Lost }),
})

func TestQueriesGoByWholeFields(t *testing.T) {
	db := table.Open(pets)
	before := db.View()
	rex, tom, other := &pet{"o1", "rex", false}, &pet{"o1", "tom", true}, &pet{"o10", "rex", false}
	tx := db.Begin()
	for _, p := range []*pet{tom, other, rex} {
		pets.Put(tx, p)
	}
	tx.Commit()

	v := db.View()
	assert.Equal(t, []*pet{rex, tom}, pets.List(v, table.Primary, "o1"))
	assert.Same(t, rex, pets.First(v, table.Primary, "o1"))
	assert.Same(t, tom, pets.First(v, "lost"))
	assert.Same(t, other, pets.Get(v, "o10", "rex"))
	assert.Nil(t, pets.Get(v, "o1"), "a part of a key")
	assert.Empty(t, pets.List(before, table.Primary))
}

func TestWhatATransactionChangedRestoresIt(t *testing.T) {
	tx := table.Open(pets).Begin()
	rex, tom := &pet{"o1", "rex", true}, &pet{"o1", "tom", false}
	pets.Put(tx, rex)
	pets.Put(tx, tom)
	pets.Delete(tx, tom)
	pets.Cache(tx, &pet{"o1", "stray", false})
	assert.Equal(t, map[string]any{"pets/o1\x00rex\x00": rex, "pets/o1\x00tom\x00": nil}, tx.Changed)

	restored := table.Open(pets).Begin()
	require.NoError(t, restored.Restore("pets/o1\x00rex\x00", []byte(`{"Owner":"o1","Name":"rex","Lost":true}`)))
	assert.Equal(t, []*pet{rex}, pets.List(restored.Reader(), "lost"))
	require.ErrorContains(t, restored.Restore("cars/x", nil), "no known table")
	require.ErrorIs(t, restored.Restore("pets/o1\x00rex\x00", []byte(`{"Owner":"o1","Name":"rex","Muzzled":true}`)), valid.ErrUnknownKey)
}

func TestARowIsFoundUnderEachOfItsKeys(t *testing.T) {
	type walk struct {
		Name string
		Dogs []string
	}
	walks := table.New("walks", map[string]table.Index[walk]{
		table.Primary: func(w *walk) []byte { return table.Key(w.Name) },
	}).With("dog", func(w *walk) (keys [][]byte) {
		for _, dog := range w.Dogs {
			keys = append(keys, table.Key(dog, w.Name))
		}
		return keys
	})
	tx := table.Open(walks).Begin()
	v := tx.Reader()
	park := &walk{"park", []string{"rex", "max", "rex"}}
	beach := &walk{"beach", []string{"rex"}}
	walks.Put(tx, park)
	walks.Put(tx, beach)
	assert.Equal(t, []*walk{beach, park}, walks.List(v, "dog", "rex"))

	park = &walk{"park", []string{"max", "sam"}}
	walks.Put(tx, park)
	assert.Equal(t, []*walk{beach}, walks.List(v, "dog", "rex"))
	assert.Same(t, park, walks.First(v, "dog", "max"))

	walks.Put(tx, &walk{Name: "beach"})
	walks.Delete(tx, park)
	assert.Empty(t, walks.List(v, "dog"))
}
