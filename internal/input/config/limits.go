package config

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"sync"
	"unicode/utf8"

	"github.com/lbctl/lbctl/lb"
)

// Together with MaxSize, these bound the memory that a document takes. docs/configuration.md states the figure.
const (
	// maxNodes bounds what the parser builds, by the count of countNodes, which can be half as much again as the truth.
	maxNodes = 5_000_000
	// maxValues bounds the keys and values that are read, with aliases expanded.
	maxValues = 3_000_000
	// maxItems bounds each kind of mapping in lists, such as routes, unless itemLimits has it.
	maxItems = 500_000
	// maxValueSize bounds one key or value, since checking it can take eight times its size.
	maxValueSize = 16 << 20
	// maxKeys bounds one mapping, with all that is merged or joined into it.
	maxKeys  = 250_000
	maxDepth = 32
	// maxFaults bounds the faults that are reported, and maxRepeats the tries to find so many different ones.
	maxFaults  = 100
	maxRepeats = 10_000
)

var (
	errTooManyValues = fmt.Errorf("it and its aliases expand to more than the limit of %d values, or of 64 MiB", maxValues)
	errTooManyKeys   = fmt.Errorf("a mapping has more than the limit of %d keys", maxKeys)
)

// itemLimits are checked before a list is made, since an item of two bytes can take hundreds.
var itemLimits = map[reflect.Type]int{
	reflect.TypeFor[lb.Service]():  20_000,
	reflect.TypeFor[lb.Endpoint](): 200_000,
	reflect.TypeFor[lb.Listener](): 10_000,
	reflect.TypeFor[Source]():      10_000,
}

// turn is held while a document is parsed and validated, so that several take no more memory than one.
var turn sync.Mutex

// withDocument parses data, and calls use with it. use must do no I/O, and must not keep the document.
func withDocument(name string, data []byte, use func(*document) error) error {
	name = fmt.Sprintf("%.1000s", name)
	text := narrow(data)
	nodes := countNodes(text)
	if nodes > maxNodes {
		const format = "%s has more than the limit of %d keys and values, as counted by its punctuation"
		return Error{fmt.Errorf(format, name, maxNodes)}
	}
	if hasTagDirective(text) {
		return Error{fmt.Errorf("%s has a %%TAG directive: delete it, since lbctl reads no tags", name)}
	}

	turn.Lock()
	defer turn.Unlock()
	if nodes > maxNodes/10 {
		defer runtime.GC() // or the heap may grow to twice the size of the nodes before they are freed
	}
	doc, err := parse(name, data)
	if err != nil {
		return err
	}
	return use(doc)
}

// narrow gives UTF-16 one byte for each unit, so that its punctuation can be counted. It returns other text as it is.
func narrow(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		order = binary.BigEndian
	default:
		return data
	}
	text := make([]byte, len(data)/2)
	for i := range text {
		text[i] = byte(min(order.Uint16(data[2*i:]), utf8.RuneSelf)) //nolint:gosec // it is at most RuneSelf
	}
	return text
}

// countNodes returns no less than the nodes that YAML or JSON has below its root.
// The YAML parser cannot be stopped at a count, so this goes by the marks that
// can bring a node about, and does not trust itself to tell which are in quotes.
func countNodes(text []byte) int {
	nodes := 0
	inEntry := false // whether the last mark began an entry of [...] or {...}
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{', ',': // in {a, b}, each has a key and an empty value
			if n := quotedIPv6(text, i); n > 0 {
				i += n - 1
				continue
			}
			nodes += 2
			inEntry = true
		case ']', '}':
			inEntry = false
		case ':':
			inWord := i > 0 && isWordByte(text[i-1]) && !mayBeBlank(text, i+1)
			switch {
			case inWord:
			case inEntry: // in [a: b, c: d], each has a mapping, a key and a value
				nodes++
				inEntry = false
			default:
				nodes += 2
			}
		case '-':
			if mayBeBlank(text, i+1) {
				nodes++
			}
		case '?', '&', '*', '#': // a name after & or * can end at a colon, and a comment takes the memory of two nodes
			nodes += 2
		}
	}
	return nodes
}

var ipv6WithPort = regexp.MustCompile(`^\[[0-9a-fA-F:.]+\]:\d`)

// quotedIPv6 returns the length of an address such as [::1]:8 at i, if a quote is before it. No list can begin there.
func quotedIPv6(text []byte, i int) int {
	if i == 0 || text[i] != '[' || text[i-1] != '"' && text[i-1] != '\'' {
		return 0
	}
	return len(ipv6WithPort.Find(text[i:min(i+50, len(text))]))
}

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9'
}

// mayBeBlank takes in all that is not ASCII, since YAML has line breaks there.
func mayBeBlank(text []byte, i int) bool {
	return i >= len(text) || text[i] <= ' ' || text[i] >= utf8.RuneSelf
}

// hasTagDirective reports whether a line begins with %TAG. The parser would copy its prefix, of any size, into each node.
func hasTagDirective(text []byte) bool {
	for start := 0; ; start++ {
		found := bytes.Index(text[start:], []byte("%TAG"))
		if found < 0 {
			return false
		}
		start += found
		beginsLine := start == 0 || text[start-1] == '\n' || text[start-1] == '\r' || text[start-1] >= utf8.RuneSelf
		if beginsLine && mayBeBlank(text, start+len("%TAG")) {
			return true
		}
	}
}
