package agreement

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// InputFile is a file or folder that is put in a task's folder before its program starts.
// It is an upload if it has a SHA256, it comes through rclone if it has a From, and
// otherwise it is the output of a task that this one waits for.
type InputFile struct {
	Path string `json:"path"`
	// SHA256, Bytes and Executable describe an upload.
	SHA256     string `json:"sha256,omitempty"`
	Bytes      int64  `json:"bytes,omitzero"`
	Executable bool   `json:"executable,omitzero"`
	// From is a path at one of the user's rclone remotes, such as "s3:bucket/data".
	From string `json:"from,omitempty"`
	// Producer is the service whose output this is. It is not in the terms, but follows from them.
	Producer string `json:"producer,omitempty"`
	// Sole is set if no other input is the same file. That too follows from the terms.
	Sole bool `json:"sole,omitzero"`
}

// OutputFile is a file or folder that a program must leave in its task's folder.
type OutputFile struct {
	Path string `json:"path"`
	// Bytes is the size that the plan allows for.
	Bytes int64 `json:"bytes,omitzero"`
	// To is a path at one of the user's rclone remotes, to which the output is copied.
	To string `json:"to,omitempty"`
	// Consumed is set if another task has it as an input. It is not in the terms, but follows from them.
	Consumed bool `json:"consumed,omitzero"`
}

// HasFiles reports whether the program declares any inputs or outputs. A nil program has none.
func (p *Program) HasFiles() bool { return p != nil && len(p.Inputs)+len(p.Outputs) > 0 }

// UsesRclone reports whether any of the program's files comes from a remote, or goes to one.
func (p *Program) UsesRclone() bool {
	return slices.ContainsFunc(p.Inputs, func(i InputFile) bool { return i.From != "" }) ||
		slices.ContainsFunc(p.Outputs, func(o OutputFile) bool { return o.To != "" })
}

// AwaitsUpload reports whether nothing says yet where the input comes from.
func (i InputFile) AwaitsUpload() bool { return i.SHA256 == "" && i.From == "" && i.Producer == "" }

var sha256Form = regexp.MustCompile(`^[0-9a-f]{64}$`)

// IsSHA256 reports whether a text is a checksum, as Parley writes it.
func IsSHA256(text string) bool { return sha256Form.MatchString(text) }

// readFile reads a p:Input or a p:Output, and reports whether the element was one.
func (p *Program) readFile(e *etree.Element) bool {
	if !Parley.Is(e, "Input") && !Parley.Is(e, "Output") {
		return false
	}
	if e.Tag == "Input" {
		p.Inputs = append(p.Inputs, readInput(e))
		return true
	}
	p.Outputs = append(p.Outputs, OutputFile{
		Path:  xmltree.Attr(e, "path"),
		Bytes: checked(xsd.ParseWhole, xmltree.Attr(e, "bytes")),
		To:    xmltree.Attr(e, "to"),
	})
	return true
}

func readInput(e *etree.Element) InputFile {
	return InputFile{
		Path:       xmltree.Attr(e, "path"),
		SHA256:     xmltree.Attr(e, "sha256"),
		Bytes:      checked(xsd.ParseWhole, xmltree.Attr(e, "bytes")),
		Executable: checked(xsd.ParseBoolean, xmltree.Attr(e, "executable")),
		From:       xmltree.Attr(e, "from"),
	}
}

// SetInputs replaces the inputs of one of the draft's jobs.
func (d *Draft) SetInputs(term *Description, inputs []InputFile) {
	description := term.Content()
	if description.Tag == "JobDefinition" {
		description = JSDL.Ensure(description, "JobDescription")
	}
	for _, e := range description.ChildElements() {
		if Parley.Is(e, "Input") {
			description.RemoveChild(e)
		}
	}
	addInputs(description, inputs)
}

func addInputs(parent *etree.Element, inputs []InputFile) {
	for _, input := range inputs {
		e := addFile(parent, "Input", input.Path, input.Bytes)
		setOptional(e, "sha256", input.SHA256)
		setOptional(e, "from", input.From)
		if input.Executable {
			e.CreateAttr("executable", "true")
		}
	}
}

func addOutputs(description *etree.Element, outputs []OutputFile) {
	for _, output := range outputs {
		e := addFile(description, "Output", output.Path, output.Bytes)
		setOptional(e, "to", output.To)
	}
}

func addFile(description *etree.Element, tag, path string, bytes int64) *etree.Element {
	e := Parley.Add(description, tag)
	e.CreateAttr("path", path)
	if bytes > 0 {
		e.CreateAttr("bytes", strconv.FormatInt(bytes, 10))
	}
	return e
}
