// Package cfn reads template.yaml, and evaluates the intrinsic functions that it uses.
package cfn

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Template is a template with its short forms, such as !Ref, written out.
type Template struct {
	Parameters map[string]Parameter
	Conditions map[string]any
	Globals    struct{ Function map[string]any }
	Resources  map[string]Resource
	Outputs    map[string]Output
}

// Parameter is a parameter's declaration.
type Parameter struct {
	Type          string
	Default       any
	AllowedValues []any
}

// Resource is a resource's declaration.
type Resource struct {
	Type, Condition, DependsOn string
	Properties                 map[string]any
}

// Output is an output's declaration.
type Output struct {
	Condition string
	Value     any
}

// Load reads a template, and merges its Globals into its functions.
func Load(path string) (*Template, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	lengthen(&document)
	var tree any
	var t Template
	if err = document.Decode(&tree); err == nil {
		err = Decode(tree, &t)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	for _, r := range t.Resources {
		if r.Type == "AWS::Serverless::Function" {
			inherit(r.Properties, t.Globals.Function)
		}
	}
	return &t, nil
}

// Decode copies plain values into a struct whose fields have the properties' names.
func Decode(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// lengthen turns each "!Name value" into the map that it stands for.
func lengthen(node *yaml.Node) {
	for _, child := range node.Content {
		lengthen(child)
	}
	name, tagged := strings.CutPrefix(node.Tag, "!")
	if !tagged || strings.HasPrefix(name, "!") {
		return
	}
	if name != "Ref" && name != "Condition" {
		name = "Fn::" + name
	}
	argument := *node
	argument.Tag = ""
	*node = yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, &argument}}
}

// inherit fills in what own lacks, as SAM does for maps and single values.
func inherit(own, globals map[string]any) {
	for key, global := range globals {
		mine, isMap := own[key].(map[string]any)
		if theirs, ok := global.(map[string]any); ok && isMap {
			inherit(mine, theirs)
		} else if own[key] == nil {
			own[key] = global
		}
	}
}
