package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/lb"
)

// fail adds a fault. When there are too many, it stops the reading of a document that is refused already.
func (d *document) fail(n *yaml.Node, err error) {
	if d.stopped {
		return
	}
	firstFatal := !d.unusable && !errors.Is(err, lb.ErrRejected)
	d.unusable = d.unusable || firstFatal
	if firstFatal && len(d.faults) == maxFaults { // it is why the document is refused, so it must be shown
		d.faults = d.faults[:maxFaults-1]
		d.omitted = true
	}
	message := err.Error()
	again := slices.ContainsFunc(d.faults, func(f fault) bool { return f.line == n.Line && f.err.Error() == message })
	d.failures++
	switch {
	case !again && len(d.faults) < maxFaults:
		d.faults = append(d.faults, fault{line: n.Line, err: err})
	case !again || d.failures > maxRepeats:
		d.omitted = true
		d.stopped = d.unusable
	}
}

func (d *document) failRepeated(key, first *yaml.Node) {
	d.fail(key, fmt.Errorf("%.60s is set on line %d already: keep one", key.Value, first.Line))
}

// validate adds the faults that check finds, unless the document was not read to its end. It
// skips lines that did not decode, whose values are missing only for that reason.
func (d *document) validate(check func() error) {
	if d.stopped {
		return
	}
	err := check()
	if err == nil {
		return
	}
	all := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		all = joined.Unwrap()
	}
	undecoded := slices.Clone(d.faults)
	for _, err := range all {
		if d.stopped {
			return
		}
		node, exact := d.root, false
		var field *lb.FieldError
		if errors.As(err, &field) {
			node, exact = d.find(field.Field)
		}
		hasValue := exact && node.Kind == yaml.ScalarNode
		onUndecodedLine := slices.ContainsFunc(undecoded, func(f fault) bool { return f.line == node.Line })
		if (hasValue || !onUndecodedLine) && !d.unread.Has(node.Line) {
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
		if d.expander != nil && d.expander.hints[f.line] != "" {
			errs[i] = fmt.Errorf("%w; %s", errs[i], d.expander.hints[f.line])
		}
	}
	if d.omitted {
		errs = append(errs, fmt.Errorf("%s: there are more faults than these", d.name))
	}
	return Error{errors.Join(errs...)}
}

// find returns the node at a path such as "services[0].name", or else the nearest above it.
func (d *document) find(path string) (node *yaml.Node, exact bool) {
	isSeparator := func(r rune) bool { return r == '.' || r == '[' || r == ']' }
	node = d.root
	for step := range strings.FieldsFuncSeq(path, isSeparator) {
		var next *yaml.Node
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i < len(node.Content) {
			next = unalias(node.Content[i])
		} else if node.Kind == yaml.MappingNode {
			next = d.index(node)[step]
		}
		if next == nil {
			return node, false
		}
		node = next
	}
	return node, true
}

// index returns a mapping's values by their keys.
func (d *document) index(mapping *yaml.Node) map[string]*yaml.Node {
	if d.indexes[mapping] == nil {
		quiet := &document{} // takes the faults that d has already
		d.indexes[mapping] = map[string]*yaml.Node{}
		for key, value := range quiet.entries(mapping) {
			d.indexes[mapping][key.Value] = value
		}
	}
	return d.indexes[mapping]
}
