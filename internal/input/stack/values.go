package stack

import (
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
	given := map[string]string{}
	var list []string
	var err error
	if n.Kind == yaml.SequenceNode {
		err = n.Decode(&list)
	} else {
		err = n.Decode(&given)
	}
	for _, item := range list {
		key, value, _ := strings.Cut(item, "=")
		given[key] = value
	}
	*v = values{}
	for key, value := range given {
		(*v)[readValue(strings.TrimSpace(key))] = readValue(strings.TrimSpace(value))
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
