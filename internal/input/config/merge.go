package config

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// entries yields a mapping's keys and values, and then those merged in with "<<" that it lacks.
func (d *document) entries(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		d.walk(mapping, 0, map[string]origin{}, yield)
	}
}

// An origin is where a key was first met: by which call of walk, told by the count of values at its start.
type origin struct {
	key  *yaml.Node
	walk int
}

// walk is entries for one mapping of a merge, and reports whether to go on. All share seen, so a key is held once at any depth.
func (d *document) walk(mapping *yaml.Node, depth int, seen map[string]origin, yield func(key, value *yaml.Node) bool) bool {
	if depth > maxDepth {
		d.stop(mapping, fmt.Errorf("merges are nested deeper than the limit of %d", maxDepth))
		return false
	}
	walk := d.values
	var merges []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := unalias(pair[0])
		value := unalias(pair[1])
		if !d.countValue(key) {
			return false
		}
		first, found := seen[key.Value]
		switch {
		case key.Tag == "!!merge":
			merges = append(merges, value)
		case !found && len(seen) == maxKeys:
			d.stop(key, errTooManyKeys)
			return false
		case !found:
			seen[key.Value] = origin{key: key, walk: walk}
			if !yield(key, value) {
				return false
			}
		case first.walk == walk:
			d.failRepeated(key, first.key)
		}
	}

	for _, merge := range merges {
		sources := []*yaml.Node{merge}
		if merge.Kind == yaml.SequenceNode {
			sources = merge.Content
		}
		for _, source := range sources {
			source = unalias(source)
			switch {
			case source.Kind != yaml.MappingNode:
				d.fail(source, errors.New(`"<<" needs a mapping to merge`))
			case len(source.Content) == 0:
				d.countValue(source) // any other counts by its keys
			case !d.walk(source, depth+1, seen, yield):
				return false
			}
			if d.stopped {
				return false
			}
		}
	}
	return true
}
