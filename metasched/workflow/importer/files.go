package importer

import (
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
)

// inputFile is written as an object, or as just its path.
type inputFile struct {
	Path       string `json:"path"`
	From       string `json:"from"`
	SHA256     string `json:"sha256"`
	Bytes      size   `json:"bytes"`
	Executable bool   `json:"executable"`
}

func (i *inputFile) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type plain inputFile
	return decodeTextOrObject(decoder, &i.Path, (*plain)(i))
}

func (i *inputFile) terms() agreement.InputFile {
	return agreement.InputFile{Path: i.Path, From: i.From, SHA256: i.SHA256, Bytes: int64(i.Bytes), Executable: i.Executable}
}

// outputFile is written as an object, or as just its path.
type outputFile struct {
	Path  string `json:"path"`
	To    string `json:"to"`
	Bytes size   `json:"bytes"`
}

func (o *outputFile) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type plain outputFile
	return decodeTextOrObject(decoder, &o.Path, (*plain)(o))
}

// declareFiles gives a task's program its inputs and outputs.
func (t *task) declareFiles(p *agreement.Program) {
	for _, i := range t.Inputs {
		p.Inputs = append(p.Inputs, i.terms())
	}
	for _, o := range t.Outputs {
		p.Outputs = append(p.Outputs, agreement.OutputFile{Path: o.Path, To: o.To, Bytes: int64(o.Bytes)})
	}
}
