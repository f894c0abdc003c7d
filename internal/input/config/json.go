package config

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonReader turns valid JSON into the nodes that YAML gives. The YAML parser
// would refuse some of JSON's escapes, such as \/ and surrogate pairs.
type jsonReader struct {
	*json.Decoder
	data   []byte
	offset int64
	line   int
}

func jsonNode(data []byte) *yaml.Node {
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	r.UseNumber()
	return r.node()
}

func (r *jsonReader) node() *yaml.Node {
	token, _ := r.Token()
	r.line += bytes.Count(r.data[r.offset:r.InputOffset()], []byte("\n"))
	r.offset = r.InputOffset()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		n.Tag = "!!null"
	case string:
		n.Value = token
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.More() {
			n.Content = append(n.Content, r.node())
		}
		_, _ = r.Token()
	default:
		n.Value = fmt.Sprint(token)
	}
	return n
}
