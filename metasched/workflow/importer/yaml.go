package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// fromYAML reads the request in YAML. It is turned into JSON, so that there is one reader of
// requests. Each scalar becomes a string as it was typed: an argument 010 or 1.10 stays so.
func fromYAML(text []byte, options Options) (*agreement.Draft, error) {
	root, err := loadYAML(text)
	if err != nil {
		return nil, err
	}
	var converted bytes.Buffer
	w := yamlWriter{Encoder: jsontext.NewEncoder(&converted)}
	if err := w.value(root); err != nil {
		return nil, err
	}
	var r request
	err = json.Unmarshal(converted.Bytes(), &r, json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFromFunc(decodeYAMLBool)))
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		fault := fieldFault(semantic)
		fault.Line = lineAt(root, semantic.JSONPointer)
		return nil, fault
	}
	if err != nil {
		return nil, agreement.Malformed.Fault("not a valid request: %v", err)
	}
	return fromRequest(&r, options)
}

// lineAt returns the line of the field or the item that a pointer names. The document must have passed a yamlWriter,
// which refuses endless aliases.
func lineAt(node *yaml.Node, pointer jsontext.Pointer) int {
	line := node.Line
	for token := range pointer.Tokens() {
		start, value := child(node, token)
		if value == nil {
			break
		}
		line = start.Line
		node = value
	}
	return line
}

// child returns a list's item or a mapping's value, and the node at which that starts. They are nil if there is none.
func child(node *yaml.Node, token string) (start, value *yaml.Node) {
	node = cmp.Or(node.Alias, node)
	if node.Kind == yaml.SequenceNode {
		i, err := strconv.Atoi(token)
		if err != nil || i < 0 || i >= len(node.Content) {
			return nil, nil
		}
		return node.Content[i], node.Content[i]
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch key := pair[0]; key.Value {
		case token:
			return key, pair[1]
		case "<<":
			merged = mergedMappings(pair[1])
		}
	}
	for _, other := range merged {
		if start, value := child(other, token); value != nil {
			return start, value
		}
	}
	return nil, nil
}

// mergedMappings returns the mappings that the value of a << names.
func mergedMappings(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

// loadYAML returns the one document in a file.
func loadYAML(text []byte) (*yaml.Node, error) {
	if bytes.Count(text, []byte("\n"))+bytes.Count(text, []byte(",")) > maxValues {
		return nil, agreement.TooLarge.Fault("the YAML has more than %d lines and commas", maxValues)
	}
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		if at, ok := errors.AsType[*yaml.LoadError](err); ok && at.Mark.Line > 0 {
			return nil, agreement.Malformed.In(linePlace(at.Mark.Line), "not valid YAML: %.300s%s", at.Message, likelyCause(text))
		}
		return nil, agreement.Malformed.Fault("not valid YAML: %.300v%s", err, likelyCause(text))
	}
	var root *yaml.Node
	for i := range documents {
		content := &documents[i]
		if content.Kind == yaml.DocumentNode {
			content = content.Content[0]
		}
		switch {
		case isNull(content):
		case root != nil:
			return nil, agreement.Malformed.In(lineOf(content), "a second YAML document starts here: give one at a time")
		default:
			root = content
		}
	}
	if root == nil {
		return nil, agreement.Malformed.Fault("the document is empty")
	}
	return root, nil
}

func lineOf(n *yaml.Node) string { return fmt.Sprint("line ", n.Line) }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func decodeYAMLBool(decoder *jsontext.Decoder, into *bool) error {
	if decoder.PeekKind() == 'n' {
		return decoder.SkipValue()
	}
	text, err := scalar(decoder)
	text = strings.ToLower(text)
	switch {
	case err == nil && (text == "true" || text == "yes" || text == "on"):
		*into = true
	case err != nil || text != "false" && text != "no" && text != "off":
		return errors.New("it must be true or false")
	}
	return nil
}

// yamlWriter writes YAML's nodes as JSON.
type yamlWriter struct {
	*jsontext.Encoder
	visits int
}

// visit follows an alias. Aliases can make a small file endless, so it keeps the count.
func (w *yamlWriter) visit(n *yaml.Node, depth int) (*yaml.Node, error) {
	w.visits++
	if w.visits > maxValues || depth > xmltree.MaxDepth || w.OutputOffset() > MaxBytes {
		return nil, agreement.TooLarge.In(lineOf(n), "the YAML is too large or too deep, once its aliases are written out")
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias, nil
	}
	return n, nil
}

func (w *yamlWriter) value(n *yaml.Node) error {
	n, err := w.visit(n, w.StackDepth())
	if err != nil {
		return err
	}
	container, _ := w.StackIndex(w.StackDepth())
	switch {
	case n.Kind == yaml.MappingNode:
		return w.between(jsontext.BeginObject, jsontext.EndObject, func() error { return w.members(n, map[string]bool{}, 0) })
	case n.Kind == yaml.SequenceNode:
		return w.between(jsontext.BeginArray, jsontext.EndArray, func() error { return w.items(n) })
	case isNull(n) && container != '[': // in a list, ~ is somebody's home
		return w.WriteToken(jsontext.Null)
	}
	return w.WriteToken(jsontext.String(n.Value))
}

func (w *yamlWriter) between(begin, end jsontext.Token, write func() error) error {
	if err := w.WriteToken(begin); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return w.WriteToken(end)
}

func (w *yamlWriter) items(list *yaml.Node) error {
	for _, item := range list.Content {
		if err := w.value(item); err != nil {
			return err
		}
	}
	return nil
}

// members writes those of a mapping's members that are not yet written, and then those that it merges in with <<.
func (w *yamlWriter) members(mapping *yaml.Node, written map[string]bool, depth int) error {
	mapping, err := w.visit(mapping, depth)
	if err != nil {
		return err
	}
	if mapping.Kind != yaml.MappingNode {
		return agreement.Malformed.In(lineOf(mapping), "only a mapping can be merged with <<")
	}
	var merged []*yaml.Node
	own := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		w.visits++
		switch {
		case key.Kind != yaml.ScalarNode:
			return agreement.Malformed.In(lineOf(key), "a key must be plain text: if this is a value such as {name}, put it in quotes")
		case own[key.Value]:
			return agreement.Malformed.In(lineOf(key), "%.60q is given twice", key.Value)
		case key.Value == "<<":
			merged = mergedMappings(value)
		case !written[key.Value]:
			if err := w.member(key.Value, value); err != nil {
				return err
			}
		}
		own[key.Value] = true
		written[key.Value] = true
	}
	for _, other := range merged {
		if err := w.members(other, written, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *yamlWriter) member(name string, value *yaml.Node) error {
	if err := w.WriteToken(jsontext.String(name)); err != nil {
		return err
	}
	return w.value(value)
}
