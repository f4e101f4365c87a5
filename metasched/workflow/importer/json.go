package importer

import (
	"bytes"
	"errors"
	"reflect"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/metasched/workflow"
)

// jsonFormats are the other tools' formats, by the top-level key that gives each away.
var jsonFormats = map[string]func([]byte, Options) (*agreement.Draft, error){
	"workflow": fromWfFormat,
	"links":    fromSnakemake,
	"edges":    fromSnakemake,
	"pegasus":  fromPegasus,
}

func fromJSON(data []byte, options Options) (*agreement.Draft, error) {
	key, err := survey(data)
	if err != nil {
		return nil, err
	}
	if read := jsonFormats[key]; read != nil {
		return read(data, options)
	}
	var r request
	if err := json.Unmarshal(data, &r, json.RejectUnknownMembers(true)); err != nil {
		return nil, JSONFault(data, err)
	}
	return fromRequest(&r, options)
}

// maxValues bounds the objects and lists in a document, each of which takes far
// more memory than its two bytes.
const maxValues = 2 * workflow.MaxEdges

// survey checks the syntax and the limits before anything is built, and looks for a key of jsonFormats.
func survey(data []byte) (key string, err error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for values := 0; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return "", JSONFault(data, err)
		}
		if kind := token.Kind(); kind == '{' || kind == '[' {
			values++
			if values > maxValues {
				return "", agreement.TooLarge.Fault("the JSON has more than %d objects and lists", maxValues)
			}
		}
		if kind, items := decoder.StackIndex(decoder.StackDepth()); kind == '[' && items == workflow.MaxTasks+1 {
			if list := decoder.StackPointer().Parent().LastToken(); list == "tasks" || list == "jobs" || list == "nodes" {
				return "", workflow.CheckSize(int(items))
			}
		}
		switch depth := decoder.StackDepth(); {
		case depth > xmltree.MaxDepth:
			return "", agreement.TooLarge.Fault("the JSON is nested more than %d levels deep", xmltree.MaxDepth)
		case depth == 0:
			return key, nil
		case depth == 1 && token.Kind() == '"':
			if _, tokens := decoder.StackIndex(1); tokens%2 == 1 && jsonFormats[token.String()] != nil {
				key = token.String()
			}
		}
	}
}

var lastComma = regexp.MustCompile(`\A,\s*[\]}]`)

// JSONFault words a decoder's error for the author of the file.
func JSONFault(data []byte, err error) error {
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		place := linePlace(lineAt(syntax.ByteOffset))
		if lastComma.Match(data[min(int(syntax.ByteOffset), len(data)):]) {
			return agreement.Malformed.In(place, "not valid JSON: remove the comma after the last item")
		}
		return agreement.Malformed.In(place, "not valid JSON: %v", syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return agreement.Malformed.Fault("not valid JSON: %v", err)
	}
	fault := fieldFault(semantic)
	fault.Line = lineAt(semantic.ByteOffset)
	return fault
}

// fieldFault words what is wrong with a field's name or value.
func fieldFault(semantic *json.SemanticError) *agreement.Fault {
	place := strings.TrimPrefix(string(semantic.JSONPointer), "/")
	switch {
	case errors.Is(semantic, json.ErrUnknownName):
		return agreement.UnknownTerm.In(place, "there is no such field%s", adviceOnField(semantic.JSONPointer.LastToken(), semantic.GoType))
	case semantic.Err != nil:
		return agreement.Invalid.In(place, "%v", semantic.Err)
	}
	kinds := map[jsontext.Kind]string{'"': "a string", '0': "a number", '[': "a list", '{': "an object", 't': "true", 'f': "false"}
	if semantic.GoType != nil && semantic.GoType.Kind() == reflect.Slice {
		return agreement.Invalid.In(place, "it cannot be %s: write a list, such as [a, b]", kinds[semantic.JSONKind])
	}
	return agreement.Invalid.In(place, "it cannot be %s", kinds[semantic.JSONKind])
}

// scalar returns the text of a number or a string, without its padding.
func scalar(decoder *jsontext.Decoder) (string, error) {
	if kind := decoder.PeekKind(); kind != '0' && kind != '"' {
		return "", errors.New("it must be a number or a string")
	}
	token, err := decoder.ReadToken()
	return strings.TrimSpace(token.String()), err
}

// decodeTextOrObject reads a value that may be written as an object, or as just its one main field.
func decodeTextOrObject[T any](decoder *jsontext.Decoder, field *string, object *T) error {
	if decoder.PeekKind() == '"' {
		return json.UnmarshalDecode(decoder, field)
	}
	return json.UnmarshalDecode(decoder, object)
}
