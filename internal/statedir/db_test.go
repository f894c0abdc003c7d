package statedir

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

func load(path string) (map[string]string, error) {
	db := &DB{path: path}
	rows := map[string]string{}
	defer func() { _ = db.close() }()
	return rows, db.Load(func(r Row) error { rows[r.Key] = string(r.Value); return nil })
}

// sample returns the path of a state file, its bytes, and its rows.
func sample(t *testing.T) (string, []byte, map[string]string) {
	db := &DB{path: filepath.Join(t.TempDir(), "state.db")}
	want := map[string]string{}
	require.NoError(t, db.Load(nil))
	rows := []Row{{Key: "gone", Value: []byte("soon")}}
	for i := range 300 {
		key := fmt.Sprint("key", i)
		value := fmt.Sprintf("value %0100d", i)
		rows = append(rows, Row{Key: key, Value: []byte(value)})
		want[key] = value
	}
	require.NoError(t, db.Commit(rows))
	require.NoError(t, db.Commit([]Row{{Key: "gone"}, {Key: "never there"}}))
	require.NoError(t, db.Commit(rows[:0])) // so that both of bbolt's headers have the last state
	require.NoError(t, db.close())
	data, err := os.ReadFile(db.path)
	require.NoError(t, err)
	return db.path, data, want
}

func TestADamagedFileIsRefusedAndLeftAlone(t *testing.T) {
	path, sound, _ := sample(t)
	for name, data := range map[string][]byte{
		"empty":         {},
		"not bbolt":     bytes.Repeat([]byte("garbage "), 4000),
		"cut short":     sound[:20_000],
		"a changed row": bytes.ReplaceAll(sound, []byte("00042"), []byte("00043")),
		"zeroed pages":  append(bytes.Clone(sound[:8192]), make([]byte, len(sound)-8192)...),
	} {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		_, err := load(path)
		require.ErrorContains(t, err, "is damaged, and was left as it is", name)
		after, _ := os.ReadFile(path)
		assert.True(t, bytes.Equal(data, after), name)
	}
}

func TestRandomDamageNeverReadsAsOtherRows(t *testing.T) {
	path, sound, want := sample(t)
	random := rand.New(rand.NewPCG(9, 10))
	refused := 0
	for range 300 {
		data := bytes.Clone(sound)
		data[random.IntN(80_000)] ^= 1 << random.IntN(8)
		require.NoError(t, os.WriteFile(path, data, 0o600))
		if rows, err := load(path); err != nil {
			refused++
		} else {
			require.Equal(t, want, rows)
		}
	}
	assert.Greater(t, refused, 50)
}

func TestANewerFileIsRefusedAndLeftAlone(t *testing.T) {
	path, _, _ := sample(t)
	bolt, err := bbolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, bolt.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte("4")) }))
	require.NoError(t, bolt.Close())
	before, _ := os.ReadFile(path)

	_, err = load(path)
	require.ErrorContains(t, err, "has format 4, and this lbctl reads format 3: upgrade lbctl")
	after, _ := os.ReadFile(path)
	assert.True(t, bytes.Equal(before, after))
}
