package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/set"
)

// A document is a parsed file, and the faults found in it so far.
type document struct {
	name   string
	root   *yaml.Node
	faults []fault
	// expander is nil but for the config file.
	expander *expander
	// unread has the lines on which a reference could not be read. Nothing else is held against those.
	unread set.Set[int]
	// values and bytes count what has been read, with aliases expanded.
	values, bytes int
	// failures counts the faults, with their repeats.
	failures int
	// copied counts the items that joining has copied.
	copied int
	// unusable is set by any fault but one that rejects a service alone.
	unusable bool
	// stopped is set when the rest of the document is not to be read, and omitted when a fault was left out.
	stopped, omitted bool
	// rootKeys has the place of each key in root.Content.
	rootKeys map[string]int
	// indexes holds the entries of the mappings that find has been through.
	indexes map[*yaml.Node]map[string]*yaml.Node
}

type fault struct {
	line int
	err  error
}

// parse reads every YAML document in data as one, with their lists joined.
func parse(name string, data []byte) (*document, error) {
	d := &document{name: name, root: &yaml.Node{Kind: yaml.MappingNode, Line: 1}, rootKeys: map[string]int{}}
	d.indexes = map[*yaml.Node]map[string]*yaml.Node{}
	if text := bytes.TrimPrefix(data, []byte("\ufeff")); json.Valid(text) {
		d.join(jsonNode(text))
		return d, nil
	}

	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for !d.stopped {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return d, nil
		}
		if err != nil {
			return nil, Error{explainSyntax(name, data, err)}
		}
		d.join(node.Content[0])
	}
	return d, nil
}

func (d *document) join(top *yaml.Node) {
	if isNull(top) {
		return
	}
	if top.Kind != yaml.MappingNode {
		d.fail(top, errors.New("the file must be a mapping of keys, such as listeners or services"))
		return
	}
	for key, value := range d.entries(top) {
		i, found := d.rootKeys[key.Value]
		if !found && len(d.rootKeys) == maxKeys {
			d.stop(key, errTooManyKeys)
			return
		}
		if !found {
			d.rootKeys[key.Value] = len(d.root.Content)
			d.root.Content = append(d.root.Content, key, detach(value))
			continue
		}
		earlier := d.root.Content[i+1]
		switch {
		case isNull(value):
		case isNull(earlier):
			d.root.Content[i+1] = detach(value)
		case earlier.Kind == yaml.SequenceNode && value.Kind == yaml.SequenceNode:
			d.extend(earlier, value)
		default:
			d.failRepeated(key, d.root.Content[i])
		}
	}
}

// extend adds the items of one list to another.
func (d *document) extend(list, more *yaml.Node) {
	if len(list.Content) == cap(list.Content) {
		d.copied += len(list.Content)
	}
	d.copied += len(more.Content)
	if d.copied > maxValues {
		d.stop(more, errTooManyValues)
		return
	}
	list.Content = append(list.Content, more.Content...)
}

// detach returns a copy of a list that can be added to, with no effect on its aliases. It returns any other node as it is.
func detach(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return n
	}
	list := *n
	list.Content = slices.Clip(n.Content)
	return &list
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// countValue counts one value, and reports whether to read on.
func (d *document) countValue(n *yaml.Node) bool {
	d.values++
	d.bytes += len(n.Value)
	if len(n.Value) > maxValueSize {
		d.stop(n, fmt.Errorf("a value has %d bytes, past the limit of 16 MiB", len(n.Value)))
	}
	if d.values > maxValues || d.bytes > MaxSize {
		d.stop(n, errTooManyValues)
	}
	return !d.stopped
}

// stop refuses the document for being past a limit, which is then its only fault.
func (d *document) stop(n *yaml.Node, err error) {
	if !d.stopped {
		d.stopped = true
		d.unusable = true
		d.faults = []fault{{line: n.Line, err: err}}
	}
}
