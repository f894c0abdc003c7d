package table

import (
	"fmt"
	"iter"
	"strings"

	memdb "github.com/hashicorp/go-memdb"

	"github.com/lbctl/lbctl/internal/valid"
)

// Untyped is a [Table] of any type of row.
type Untyped interface {
	// schemas describes go-memdb's tables for it. The first has its name.
	schemas() []*memdb.TableSchema
	dump(v View) iter.Seq2[string, any]
	restore(tx *Txn, stored []byte) error
}

// DB holds the rows of some tables. Readers never wait, and writers take turns.
type DB struct {
	rows   *memdb.MemDB
	tables map[string]Untyped
}

// Open returns an empty database.
func Open(tables ...Untyped) *DB {
	db := &DB{tables: map[string]Untyped{}}
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, table := range tables {
		schemas := table.schemas()
		db.tables[schemas[0].Name] = table
		for _, described := range schemas {
			schema.Tables[described.Name] = described
		}
	}
	var err error
	db.rows, err = memdb.NewMemDB(schema)
	check(err)
	return db
}

// Copy returns a database with the same rows, whose changes are its own.
func (db *DB) Copy() *DB {
	return &DB{rows: db.rows.Snapshot(), tables: db.tables}
}

// View returns the rows as they are now.
func (db *DB) View() View {
	return View{db.rows.Txn(false)}
}

// Dump yields every row of a view, with its path.
func (db *DB) Dump(v View) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for _, table := range db.tables {
			for path, row := range table.dump(v) {
				if !yield(path, row) {
					return
				}
			}
		}
	}
}

// Begin starts a transaction, which must end in Commit or Abort.
func (db *DB) Begin() *Txn {
	return &Txn{Changed: map[string]any{}, txn: db.rows.Txn(true), tables: db.tables, mark: new(mark)}
}

// Reader is a [View], or a type that embeds one.
type Reader interface{ reader() *memdb.Txn }

// View is a consistent snapshot, or a transaction's own state.
type View struct{ txn *memdb.Txn }

func (v View) reader() *memdb.Txn { return v.txn }

// Writer is a [Txn], or a type that embeds one.
type Writer interface{ writer() *Txn }

// Txn is a transaction.
type Txn struct {
	// Changed has each row that was put, and nil for each that was deleted, by
	// its path: the table's name, a slash, and the row's primary key.
	Changed map[string]any

	txn    *memdb.Txn
	tables map[string]Untyped
	mark   *mark
}

func (tx *Txn) writer() *Txn { return tx }

// Reader returns a view that follows the transaction's changes.
func (tx *Txn) Reader() View { return View{tx.txn} }

// Restore puts back a row from its path and its JSON.
func (tx *Txn) Restore(path string, stored []byte) error {
	name, _, _ := strings.Cut(path, "/")
	table := tx.tables[name]
	if table == nil {
		return fmt.Errorf("the row %q is of no known table: %w", path, valid.ErrUnknownKey)
	}
	if err := table.restore(tx, stored); err != nil {
		return fmt.Errorf("the row %q: %w", path, err)
	}
	return nil
}

// Commit makes the changes visible.
func (tx *Txn) Commit() { tx.txn.Commit() }

// Abort drops the changes. After Commit it does nothing.
func (tx *Txn) Abort() { tx.txn.Abort() }
