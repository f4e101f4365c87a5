package agreement

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Program is the command that a job runs, and the files that it needs and makes.
type Program struct {
	Executable  string        `json:"executable"`
	Arguments   []string      `json:"arguments,omitempty"`
	Environment []api.Setting `json:"environment,omitempty"`
	Directory   string        `json:"directory,omitempty"`
	Input       string        `json:"input,omitempty"`
	Output      string        `json:"output,omitempty"`
	Error       string        `json:"error,omitempty"`
	Staging     []Transfer    `json:"staging,omitempty"`
	Inputs      []InputFile   `json:"inputs,omitempty"`
	Outputs     []OutputFile  `json:"outputs,omitempty"`
	Script      *Script       `json:"script,omitzero"`
}

// Transfer is a JSDL DataStaging: a file that is fetched from Source before the
// program starts, or sent to Target once it has succeeded.
type Transfer struct {
	File   string `json:"file"`
	Source string `json:"source,omitempty"`
	Target string `json:"target,omitempty"`
	Mode   string `json:"mode,omitempty"` // overwrite, append or dontOverwrite
	Delete bool   `json:"delete,omitzero"`
}

// ReadProgram reads the program among a job's Unread requirements, and returns
// those that are left. If there is no executable, it returns nil and all of them.
func ReadProgram(unread []*etree.Element) (*Program, []*etree.Element) {
	p := &Program{}
	var rest []*etree.Element
	for _, e := range unread {
		settings := []*etree.Element{e}
		if HPCPA.Is(e, "HPCProfileApplication") {
			settings = e.ChildElements()
		}
		for _, setting := range settings {
			if !p.read(setting) {
				rest = append(rest, setting)
			}
		}
	}
	if p.Executable == "" {
		return nil, unread
	}
	return p, rest
}

func (p *Program) read(e *etree.Element) bool {
	if JSDL.Is(e, "DataStaging") {
		return p.readTransfer(e)
	}
	if Parley.Is(e, "Script") {
		p.Script = readScript(e)
		return true
	}
	if p.readFile(e) {
		return true
	}
	if !POSIX.Has(e) && !HPCPA.Has(e) || xmltree.Attr(e, "filesystemName") != "" {
		return false
	}
	switch field := p.paths()[e.Tag]; {
	case field != nil:
		*field = xmltree.Text(e)
	case e.Tag == "Argument":
		p.Arguments = append(p.Arguments, xmltree.RawText(e))
	case e.Tag == "Environment":
		p.Environment = append(p.Environment, api.Setting{Name: xmltree.Attr(e, "name"), Value: xmltree.RawText(e)})
	default:
		return false
	}
	return true
}

func (p *Program) paths() map[string]*string {
	return map[string]*string{"Executable": &p.Executable, "WorkingDirectory": &p.Directory, "Input": &p.Input, "Output": &p.Output, "Error": &p.Error}
}

func (p *Program) readTransfer(e *etree.Element) bool {
	for child := range xmltree.Children(e) {
		isEnd := child.Tag == "Source" || child.Tag == "Target"
		if !JSDL.Has(child) || child.Tag == "FilesystemName" || isEnd && (len(child.ChildElements()) != 1 || JSDL.Find(child, "URI") == nil) {
			return false
		}
	}
	text := func(path ...string) string { return xmltree.Text(JSDL.Find(e, path...)) }
	p.Staging = append(p.Staging, Transfer{
		File: text("FileName"), Source: text("Source", "URI"), Target: text("Target", "URI"),
		Mode: text("CreationFlag"), Delete: checked(xsd.ParseBoolean, text("DeleteOnTermination")),
	})
	return true
}

var parameterName = regexp.MustCompile(`\{\{[^{}]*\}\}|\$?\{[\pL_][\pL\pN_]*\}`)

// Expand returns a copy of the program in which each {name} is replaced by its value. A value
// never splits an argument, and is escaped in an address. ${name} is left alone, and {{name}}
// gives {name}. The error is the first that the function value returns.
func (p *Program) Expand(value func(name string) (string, error)) (_ *Program, err error) {
	expand := func(text *string, escape func(string) string) {
		*text = parameterName.ReplaceAllStringFunc(*text, func(match string) string {
			inner := match[1 : len(match)-1]
			if match[0] == '$' {
				return match
			}
			if inner[0] == '{' {
				return inner
			}
			v, problem := value(inner)
			err = cmp.Or(err, problem)
			return escape(v)
		})
	}
	plain := func(text string) string { return text }
	c := *p
	c.Arguments = slices.Clone(p.Arguments)
	c.Environment = slices.Clone(p.Environment)
	c.Staging = slices.Clone(p.Staging)
	c.Inputs = slices.Clone(p.Inputs)
	c.Outputs = slices.Clone(p.Outputs)
	for i := range c.Inputs {
		expand(&c.Inputs[i].Path, plain)
		expand(&c.Inputs[i].From, plain)
	}
	for i := range c.Outputs {
		expand(&c.Outputs[i].Path, plain)
		expand(&c.Outputs[i].To, plain)
	}
	for _, path := range c.paths() {
		expand(path, plain)
	}
	for i := range c.Arguments {
		expand(&c.Arguments[i], plain)
	}
	for i := range c.Environment {
		expand(&c.Environment[i].Value, plain)
	}
	for i := range c.Staging {
		t := &c.Staging[i]
		expand(&t.File, plain)
		for _, end := range []*string{&t.Source, &t.Target} {
			if strings.Contains(*end, "://") {
				expand(end, escapeInAddress)
			} else {
				expand(end, plain)
			}
		}
	}
	return &c, err
}

// escapeInAddress serves a path as well as a query.
func escapeInAddress(text string) string {
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}

// SetProgram gives a program to one of the draft's jobs that has none.
func (d *Draft) SetProgram(term *Description, p *Program) {
	description := JSDL.Ensure(term.Content(), "JobDescription")
	application := POSIX.Ensure(JSDL.Ensure(description, "Application"), "POSIXApplication")
	for name, path := range p.paths() { // Offer puts them in order
		if *path != "" {
			POSIX.AddText(application, name, *path)
		}
	}
	for _, argument := range p.Arguments {
		POSIX.AddText(application, "Argument", argument)
	}
	for _, s := range p.Environment {
		POSIX.AddText(application, "Environment", s.Value).CreateAttr("name", s.Name)
	}
	for _, t := range p.Staging {
		e := JSDL.Add(description, "DataStaging")
		JSDL.AddText(e, "FileName", t.File)
		if t.Mode != "" {
			JSDL.AddText(e, "CreationFlag", t.Mode)
		}
		if t.Delete {
			JSDL.AddText(e, "DeleteOnTermination", "true")
		}
		for end, uri := range map[string]string{"Source": t.Source, "Target": t.Target} {
			if uri != "" {
				JSDL.AddText(JSDL.Add(e, end), "URI", uri)
			}
		}
	}
	if p.Script != nil {
		p.Script.write(application.Parent())
	}
	d.SetInputs(term, p.Inputs)
	addOutputs(description, p.Outputs)
}

// Gate makes a service wait for another agreement to succeed or, if OnFailure, to fail.
type Gate struct {
	Agreement string `json:"agreement"`
	OnFailure bool   `json:"on_failure,omitzero"`
}

// Gate returns the gate that the term holds, or nil.
func (r *Reference) Gate() *Gate {
	e := r.Content()
	if e == nil || !Parley.Is(e, "Succeeded") && !Parley.Is(e, "Failed") {
		return nil
	}
	return &Gate{xmltree.Attr(e, "agreement"), e.Tag == "Failed"}
}

// AddGate adds a ServiceReference, under the given name, to a service.
func (d *Draft) AddGate(name, service string, g Gate) {
	e := d.addTerm("ServiceReference", name)
	outcome := "Succeeded"
	WSAG.SetAttr(e, "ServiceName", service)
	if g.OnFailure {
		outcome = "Failed"
	}
	Parley.Add(e, outcome).CreateAttr("agreement", g.Agreement)
}
