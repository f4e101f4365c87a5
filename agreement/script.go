package agreement

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Script is a job script, with what its directives ask for besides a size and a length.
// It is run in place of its program's Executable, which then only names it. The program's
// Input, Output and Error are then patterns, as sbatch has them.
type Script struct {
	Text []byte `json:"text"`
	// Name is the job's name, as the script knows it.
	Name string `json:"name"`
	// Folder is where it was submitted. It runs there at a site that has that folder.
	Folder string `json:"folder,omitempty"`
	// WorkFolder, if set, is where it runs instead. It may be a path from the submit folder.
	WorkFolder string `json:"work_folder,omitempty"`
	Partition  string `json:"partition,omitempty"`
	// Ranks, RanksPerNode and CoresPerRank are zero where the script does not say.
	Ranks        int64 `json:"ranks,omitzero"`
	RanksPerNode int64 `json:"ranks_per_node,omitzero"`
	CoresPerRank int64 `json:"cores_per_rank,omitzero"`
	// Append is set if what it prints is added to its output files, and does not replace them.
	Append bool `json:"append,omitzero"`
	// PBS is set if it was written for PBS, and so expects that scheduler's variables.
	PBS    bool    `json:"pbs,omitzero"`
	Signal *Signal `json:"signal,omitzero"`
	// Options are further options of sbatch, as --NAME or --NAME=VALUE. Each must satisfy PassedOn.
	Options []string `json:"options,omitempty"`
}

// Signal is a warning that a program is sent before its time is up.
type Signal struct {
	Name    string `json:"name"`    // such as USR1
	Seconds int64  `json:"seconds"` // before the end
	// Shell is set if it goes to the script itself, and not to the steps that the script has started.
	Shell bool `json:"shell,omitzero"`
}

// Valid reports whether the signal is one that a program can catch, at a time that sbatch allows.
func (s *Signal) Valid() bool {
	return catchable[s.Name] && s.Seconds >= 0 && s.Seconds <= 65535
}

var catchable = wordSet("HUP INT QUIT ABRT USR1 USR2 ALRM TERM CONT URG XCPU WINCH")

// passedOn holds the options of sbatch that change neither what a job takes nor where it runs.
var passedOn = wordSet("account acctg-freq comment cpu-freq distribution exclusive gpu-bind gpu-freq gres-flags hint mail-type mail-user " +
	"mem-bind nice no-kill ntasks-per-core oom-kill-step overcommit profile propagate qos threads-per-core wait-all-nodes wckey")

// PassedOn reports whether an option of sbatch, as --NAME or --NAME=VALUE, may be given to Slurm as it is.
func PassedOn(option string) bool {
	option, long := strings.CutPrefix(option, "--")
	name, _, _ := strings.Cut(option, "=")
	return long && passedOn[name]
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func (s *Script) counts() map[string]*int64 {
	return map[string]*int64{"ranks": &s.Ranks, "ranksPerNode": &s.RanksPerNode, "coresPerRank": &s.CoresPerRank}
}

func readScript(e *etree.Element) *Script {
	flag := func(e *etree.Element, name string) bool { return checked(xsd.ParseBoolean, xmltree.Attr(e, name)) }
	s := &Script{
		Text:       []byte(xmltree.RawText(Parley.Find(e, "Text"))),
		Name:       xmltree.Attr(e, "name"),
		Folder:     xmltree.Attr(e, "folder"),
		WorkFolder: xmltree.Attr(e, "workFolder"),
		Partition:  xmltree.Attr(e, "partition"),
		Append:     flag(e, "append"),
		PBS:        flag(e, "pbs"),
	}
	if flag(e, "base64") {
		var err error
		s.Text, err = base64.StdEncoding.AppendDecode(nil, s.Text)
		if err != nil {
			s.Text = nil // which is refused as no script
		}
	}
	for name, count := range s.counts() {
		*count = checked(xsd.ParseWhole, xmltree.Attr(e, name))
	}
	if signal := Parley.Find(e, "Signal"); signal != nil {
		s.Signal = &Signal{
			Name:    xmltree.Attr(signal, "name"),
			Seconds: checked(xsd.ParseWhole, xmltree.Attr(signal, "seconds")),
			Shell:   flag(signal, "shell"),
		}
	}
	for option := range Parley.Children(e, "Option") {
		s.Options = append(s.Options, xmltree.RawText(option))
	}
	return s
}

func (s *Script) write(application *etree.Element) {
	setFlag := func(e *etree.Element, name string, set bool) {
		if set {
			e.CreateAttr(name, "true")
		}
	}
	e := Parley.Add(application, "Script")
	e.CreateAttr("name", s.Name)
	setOptional(e, "folder", s.Folder)
	setOptional(e, "workFolder", s.WorkFolder)
	setOptional(e, "partition", s.Partition)
	for _, name := range []string{"ranks", "ranksPerNode", "coresPerRank"} {
		if count := *s.counts()[name]; count > 0 {
			e.CreateAttr(name, strconv.FormatInt(count, 10))
		}
	}
	setFlag(e, "append", s.Append)
	setFlag(e, "pbs", s.PBS)

	text := string(s.Text)
	if !fitsXML(text) {
		text = base64.StdEncoding.EncodeToString(s.Text)
		setFlag(e, "base64", true)
	}
	Parley.AddText(e, "Text", text)
	if s.Signal != nil {
		signal := Parley.Add(e, "Signal")
		signal.CreateAttr("name", s.Signal.Name)
		signal.CreateAttr("seconds", strconv.FormatInt(s.Signal.Seconds, 10))
		setFlag(signal, "shell", s.Signal.Shell)
	}
	for _, option := range s.Options {
		Parley.AddText(e, "Option", option)
	}
}

// fitsXML reports whether XML can hold a text as it is. A script may have a terminal's escapes, or comments in Latin-1.
func fitsXML(text string) bool {
	forbidden := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' || r == 0xfffe || r == 0xffff }
	return utf8.ValidString(text) && !strings.ContainsFunc(text, forbidden)
}
