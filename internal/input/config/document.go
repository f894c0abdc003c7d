package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/lb"
)

const (
	// maxValues bounds a document's values, aliases expanded, and so the memory
	// that it takes. The largest valid config has about half as many.
	maxValues = 3_000_000
	maxDepth  = 32
	maxFaults = 100
)

// A document is a parsed file, and the faults found in it so far.
type document struct {
	name   string
	root   *yaml.Node
	faults []fault
	// values and bytes count what has been read, with aliases expanded.
	values, bytes int
	// unusable is set by any fault but one that rejects a service alone.
	unusable bool
}

type fault struct {
	line int
	err  error
}

// parse reads every YAML document in data as one, with their lists joined.
func parse(name string, data []byte) (*document, error) {
	d := &document{name: name, root: &yaml.Node{Kind: yaml.MappingNode, Line: 1}}
	// Each value costs the parser 200 bytes, and needs one of these marks.
	marks := 0
	for _, mark := range []string{",", "[", "{", "\n", "- ", "? "} {
		marks += bytes.Count(data, []byte(mark))
	}
	if marks > maxValues {
		return nil, Error{fmt.Errorf("%s has more than the limit of %d values", name, maxValues)}
	}
	if text := bytes.TrimPrefix(data, []byte("\ufeff")); json.Valid(text) {
		d.join(jsonNode(text))
		return d, nil
	}

	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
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
}

func (d *document) join(top *yaml.Node) {
	if isNull(top) {
		return
	}
	if top.Kind != yaml.MappingNode {
		d.fail(top, errors.New("the file must be a mapping of keys, such as listeners or services"))
		return
	}
	earlier := d.root.Content
	for key, value := range d.entries(top, 0) {
		i := slices.IndexFunc(earlier, func(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == key.Value })
		switch {
		case i < 0 || i%2 == 1:
			d.root.Content = append(d.root.Content, key, value)
		case isNull(value):
		case isNull(earlier[i+1]):
			d.root.Content[i+1] = value
		case earlier[i+1].Kind == yaml.SequenceNode && value.Kind == yaml.SequenceNode:
			joined := *value
			joined.Content = slices.Concat(d.root.Content[i+1].Content, value.Content)
			d.root.Content[i+1] = &joined
		default:
			d.fail(key, fmt.Errorf("%s is set on line %d already: keep one", key.Value, earlier[i].Line))
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// countValue counts one value, and reports whether the document is still within its limit.
func (d *document) countValue(n *yaml.Node) bool {
	if d.values >= maxValues {
		return false
	}
	d.values++
	d.bytes += len(n.Value)
	if d.values == maxValues || d.bytes > MaxSize {
		d.values = maxValues
		d.unusable = true
		err := fmt.Errorf("its aliases expand to more than the limit of %d values, or of 64 MiB", maxValues)
		d.faults = []fault{{line: n.Line, err: err}}
	}
	return d.values < maxValues
}

// entries yields a mapping's keys and values, and then those merged in with "<<" that it lacks.
func (d *document) entries(mapping *yaml.Node, depth int) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if depth > maxDepth {
			d.fail(mapping, fmt.Errorf("merges are nested deeper than the limit of %d", maxDepth))
			d.values = maxValues
			return
		}
		seen := map[string]*yaml.Node{}
		var merged []*yaml.Node
		for pair := range slices.Chunk(mapping.Content, 2) {
			key := unalias(pair[0])
			value := unalias(pair[1])
			if !d.countValue(key) {
				return
			}
			first := seen[key.Value]
			switch {
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				merged = append(merged, value.Content...)
			case key.Tag == "!!merge":
				merged = append(merged, value)
			case first != nil:
				d.fail(key, fmt.Errorf("%s is set on line %d already: keep one", key.Value, first.Line))
			default:
				seen[key.Value] = key
				if !yield(key, value) {
					return
				}
			}
		}

		for _, source := range merged {
			source = unalias(source)
			if source.Kind != yaml.MappingNode {
				d.fail(source, errors.New(`"<<" needs a mapping to merge`))
				continue
			}
			for key, value := range d.entries(source, depth+1) {
				if seen[key.Value] == nil {
					seen[key.Value] = key
					if !yield(key, value) {
						return
					}
				}
			}
		}
	}
}

// find returns the node at a path such as "services[0].name", or else the nearest above it.
func (d *document) find(path string) (node *yaml.Node, exact bool) {
	quiet := &document{} // takes the faults that d has already
	isSeparator := func(r rune) bool { return r == '.' || r == '[' || r == ']' }
	node = d.root
	for step := range strings.FieldsFuncSeq(path, isSeparator) {
		var next *yaml.Node
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i < len(node.Content) {
			next = unalias(node.Content[i])
		} else if node.Kind == yaml.MappingNode {
			for key, value := range quiet.entries(node, 0) {
				if key.Value == step {
					next = value
				}
			}
		}
		if next == nil {
			return node, false
		}
		node = next
	}
	return node, true
}

func (d *document) fail(n *yaml.Node, err error) {
	d.unusable = d.unusable || !errors.Is(err, lb.ErrRejected)
	f := fault{line: n.Line, err: err}
	again := slices.ContainsFunc(d.faults, func(g fault) bool { return g.line == f.line && g.err.Error() == err.Error() })
	if !again && len(d.faults) < maxFaults && d.values < maxValues {
		d.faults = append(d.faults, f)
	}
}

// addValidationErrors adds the faults that validation found. It skips lines that did not
// decode, whose values are missing only for that reason.
func (d *document) addValidationErrors(err error) {
	if err == nil {
		return
	}
	all := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		all = joined.Unwrap()
	}
	undecoded := slices.Clone(d.faults)
	for _, err := range all {
		if len(d.faults) >= maxFaults && d.unusable {
			return
		}
		node, exact := d.root, false
		var field *lb.FieldError
		if errors.As(err, &field) {
			node, exact = d.find(field.Field)
		}
		hasValue := exact && node.Kind == yaml.ScalarNode
		onUndecodedLine := slices.ContainsFunc(undecoded, func(f fault) bool { return f.line == node.Line })
		if hasValue || !onUndecodedLine {
			d.fail(node, err)
		}
	}
}

func (d *document) err() error {
	if len(d.faults) == 0 {
		return nil
	}
	slices.SortStableFunc(d.faults, func(a, b fault) int { return a.line - b.line })
	errs := make([]error, len(d.faults))
	for i, f := range d.faults {
		errs[i] = fmt.Errorf("%s:%d: %w", d.name, f.line, f.err)
	}
	return Error{errors.Join(errs...)}
}
