package stack

import (
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file has the values that Compose takes in more than one form.

// values are labels or variables, which a file gives as a mapping or as a list of KEY=VALUE.
// In each, $ is just that character, and [variable] stands for the $ that begins one of Compose's variables.
type values map[string]string

const variable = "\uE000"

var (
	unescape  = strings.NewReplacer("$$", "$", "${", variable+"{")
	bareName  = regexp.MustCompile(`\$\$|\$[A-Za-z_]\w*`)
	escape    = strings.NewReplacer("$", "$$", variable, "$")
	variables = regexp.MustCompile(variable + `\{[^}]*\}`)
)

func readValue(text string) string {
	return unescape.Replace(bareName.ReplaceAllStringFunc(text, func(name string) string {
		if name == "$$" {
			return name
		}
		return "${" + name[1:] + "}"
	}))
}

func (v *values) UnmarshalYAML(n *yaml.Node) error {
	return v.read(n, func(string) string { return "" })
}

// environment is values in which a key alone stands for Compose's variable of that name.
type environment values

func (e *environment) UnmarshalYAML(n *yaml.Node) error {
	return (*values)(e).read(n, func(key string) string { return "${" + key + "}" })
}

func (v *values) read(n *yaml.Node, valueOfBare func(key string) string) error {
	given := map[string]*string{}
	var list []string
	var err error
	if n.Kind == yaml.SequenceNode {
		err = n.Decode(&list)
	} else {
		err = n.Decode(&given)
	}
	for _, item := range list {
		key, value, hasValue := strings.Cut(item, "=")
		if given[key] = nil; hasValue {
			given[key] = &value
		}
	}
	*v = values{}
	for key, value := range given {
		key = strings.TrimSpace(key)
		(*v)[readValue(key)] = readValue(strings.TrimSpace(*cmp.Or(value, new(valueOfBare(key)))))
	}
	return err
}

// words are a command, as a list or as one line.
type words []string

func (w *words) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*w = strings.Fields(n.Value)
		return nil
	}
	return n.Decode((*[]string)(w))
}

type mount struct{ Source, Target string }

var mountParts = regexp.MustCompile(`^(.*?):(/[^:]*)`)

func (m *mount) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind != yaml.ScalarNode {
		return n.Decode((*struct{ Source, Target string })(m))
	}
	if parts := mountParts.FindStringSubmatch(n.Value); parts != nil {
		m.Source, m.Target = parts[1], parts[2]
	}
	return nil
}

// A port is one that is published, on the address HostIP if there is one.
type port struct {
	HostIP string `yaml:"host_ip"`
	Target string
}

var portParts = regexp.MustCompile(`^(?:(.+):[^:]*:|[^:]*:)?([^:/]+)`)

func (p *port) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind != yaml.ScalarNode {
		type fields port
		return n.Decode((*fields)(p))
	}
	if parts := portParts.FindStringSubmatch(n.Value); parts != nil {
		p.HostIP, p.Target = parts[1], parts[2]
	}
	return nil
}
