package haproxy

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"
)

// A Digest stands for all that a worker shows of a map or, but for their ages, of a backend's servers.
type Digest uint64

var digestSeed = maphash.MakeSeed()

// sift sends the lines of a query that has digests. The replies that match theirs are empty.
func (c Client) sift(ctx context.Context, q Query, lines []string) (replies []string, digests []Digest, err error) {
	firstBackend := len(Query{Info: q.Info}.appendLines(nil))
	firstMap := len(lines) - len(q.Entries) - len(q.Maps)
	digests = slices.Clone(q.Digests)
	keep := func(line int, reply []byte) bool {
		var i int
		switch {
		case line >= firstBackend && line < firstBackend+len(q.Backends):
			i = line - firstBackend
			digests[i] = digestOfServers(reply)
		case line >= firstMap && line < firstMap+len(q.Maps):
			i = len(q.Backends) + line - firstMap
			digests[i] = Digest(maphash.Bytes(digestSeed, reply)) | 1 // never zero, even if it is empty
		default:
			return true
		}
		return digests[i] != q.Digests[i]
	}
	replies, err = c.Sift(ctx, keep, lines...)
	return replies, digests, err
}

func digestOfServers(reply []byte) Digest {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	for row := range bytes.Lines(reply) {
		age := 0
		for column := 0; column < columnAge && age < len(row); age++ {
			if row[age] == ' ' {
				column++
			}
		}
		_, rest, _ := bytes.Cut(row[age:], []byte(" "))
		_, _ = hash.Write(row[:age])
		_, _ = hash.Write(rest)
	}
	return Digest(hash.Sum64()) | 1
}
