package workspace

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// record returns the path of one of the run's records, as a word for the shell.
func (w Workspace) record(name string) string { return quote(filepath.Join(w.records(), name)) }

// relayedSignal returns the name of the signal that a scheduler sends to the script
// around the program, and that is meant for the job script within. It may be empty.
func (w Workspace) relayedSignal() string {
	s := w.Run.Program.Script
	if s == nil || s.Signal == nil || !s.Signal.Shell || !s.Signal.Valid() {
		return ""
	}
	return s.Signal.Name
}

// Interpreter returns the shell for Script. Only bash lets a background process catch SIGINT.
func (w Workspace) Interpreter() string {
	if w.relayedSignal() != "" {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// SignalScript sends the run's Signal to its job script, on this machine, and reports whether it could.
func (w Workspace) SignalScript() bool {
	if !w.Run.Signal.Valid() {
		return false
	}
	_, err := w.read(context.Background(), fmt.Sprintf(`kill -s %s "$(cat %s)"`, w.Run.Signal.Name, w.record("pid")))
	return err == nil
}

// runBody returns the lines that run the body, and leave its exit code in $code. A shell
// runs no trap while it waits in the foreground, so to relay a signal it waits in the background.
func (w Workspace) runBody() string {
	signal := w.relayedSignal()
	if signal == "" {
		return fmt.Sprintf("(\ntrap : TERM INT HUP\n%s) </dev/null >output 2>&1\ncode=$?\n", w.body())
	}
	return fmt.Sprintf(`trap 'signalled=1 interrupted=1' TERM INT HUP
trap 'interrupted=1; [ ! -s pid ] || kill -s %s "$(cat pid)"' %[1]s
(
trap - INT QUIT
trap : TERM INT HUP
%s) </dev/null >output 2>&1 &
body=$!
while interrupted=; wait $body; code=$?; [ -n "$interrupted" ]; do :; done
`, signal, w.body())
}

// jobScript returns the lines that run a program's job script as sbatch would: in its submit
// folder, and printing to its own files. They are for a subshell in the run's directory.
func (w Workspace) jobScript(p *agreement.Program) string {
	s := p.Script
	var lines strings.Builder
	must := func(format string, args ...any) {
		fmt.Fprintf(&lines, "{ %s; } || exit %d\n", fmt.Sprintf(format, args...), StagingFailed)
	}
	lines.WriteString("trap : TERM INT HUP\n")
	must("printf %%s %s >%s && chmod u+x %[2]s", quote(string(s.Text)), w.record("script"))
	if s.Folder != "" {
		fmt.Fprintf(&lines, "if [ -d %s ] && [ -w %[1]s ]; then cd %[1]s; fi\n", quote(s.Folder))
	}
	lines.WriteString(`export SLURM_SUBMIT_DIR="$PWD"` + "\n")
	if s.WorkFolder != "" {
		must("cd %s", folderWord(s.WorkFolder))
	}
	fmt.Fprintf(&lines, `printf %%s "$PWD" >%s`+"\n", w.record("folder"))
	fmt.Fprintf(&lines, "job=%s\n", w.jobNumber())
	if w.Slurm {
		fmt.Fprintf(&lines, "job=$SLURM_JOB_ID\nexport SLURM_JOB_NAME=%s\n", quote(s.Name))
	}
	if w.inArray() {
		fmt.Fprintf(&lines, "export SLURM_ARRAY_JOB_ID=%s\n", w.arrayNumber())
	}
	if s.PBS {
		must("%s >%s", w.listHosts(s), w.record("nodes"))
		fmt.Fprintf(&lines, `export PBS_O_WORKDIR="$SLURM_SUBMIT_DIR" PBS_JOBID="$job" PBS_JOBNAME=%s PBS_NODEFILE=%s`+"\n", quote(s.Name), w.record("nodes"))
	}

	// While the script runs, Log follows links to its files. Afterwards it has a copy,
	// since the files are the user's to move or to write again.
	var redirections, copies []string
	for _, stream := range w.streams(p) {
		must(`%s=%s && mkdir -p -- "$(dirname -- "$%[1]s")" && true %[3]s"$%[1]s"`, stream.name, stream.file, stream.opener)
		fmt.Fprintf(&lines, `case $%s in /*) ;; *) %[1]s=$PWD/$%[1]s ;; esac`+"\n", stream.name)
		fmt.Fprintf(&lines, `%s_from=1; [ ! -f "$%[1]s" ] || { %[1]s_from=$(($(wc -c <"$%[1]s") + 1)); ln -s "$%[1]s" %s; }`+"\n", stream.name, w.record(stream.name))
		redirections = append(redirections, fmt.Sprintf(stream.redirection, `"$`+stream.name+`"`))
		copies = append(copies, fmt.Sprintf(`rm -f %s; [ ! -f "$%s" ] || tail -c "+$%[2]s_from" "$%[2]s" | head -c %d`+"\n", w.record(stream.name), stream.name, adapters.MaxLog))
	}
	if p.Input != "" {
		redirections = append(redirections, "<"+w.fileWord(p.Input))
	}
	fmt.Fprintf(&lines, "%s %s\ncode=$?\n%sexit $code\n", w.startScript(p), strings.Join(redirections, " "), strings.Join(copies, ""))
	return lines.String()
}

// folderWord returns a word for cd that it cannot take for an option.
func folderWord(path string) string {
	if filepath.IsAbs(path) {
		return quote(path)
	}
	return quote("./" + path)
}

// startScript returns the command that becomes the job script. At a cluster it goes through
// a login shell, since scripts count on what the user's profile sets up, such as modules.
func (w Workspace) startScript(p *agreement.Program) string {
	plain := &agreement.Program{Executable: filepath.Join(w.records(), "script"), Arguments: p.Arguments, Environment: p.Environment}
	if cores := p.Script.CoresPerRank; cores > 0 && !w.Slurm {
		plain.Environment = slices.Concat([]api.Setting{{Name: "SLURM_CPUS_PER_TASK", Value: fmt.Sprint(cores)}}, p.Environment)
	}
	shell := "/bin/sh"
	if w.Slurm {
		shell = "/bin/bash -l"
	}
	start := fmt.Sprintf(`cd "$1" && echo $$ >%s || exit %d; %s`, w.record("pid"), StagingFailed, w.command(plain))
	return fmt.Sprintf(`%s -c %s %s "$PWD"`, shell, quote(start), quote(p.Executable))
}

// stream is a file to which a job script prints.
type stream struct {
	name        string // of its variable, and of its link among the records
	file        string // a word for the shell
	opener      string // the operator that makes the file ready
	redirection string // a format for the file
}

// streams returns a job script's output files. Only at Slurm has a script one that it did not ask for.
func (w Workspace) streams(p *agreement.Program) []stream {
	opener := ">"
	if p.Script.Append {
		opener = ">>"
	}
	output := p.Output
	switch {
	case output != "" || !w.Slurm:
	case w.inArray():
		output = "slurm-%A_%a.out"
	default:
		output = "slurm-%j.out"
	}
	apart := p.Error != "" && p.Error != output
	var streams []stream
	switch {
	case output != "" && apart:
		streams = append(streams, stream{"stdout", w.fileWord(output), opener, ">>%s"})
	case output != "":
		streams = append(streams, stream{"stdout", w.fileWord(output), opener, ">>%s 2>&1"})
	}
	if apart {
		streams = append(streams, stream{"stderr", w.fileWord(p.Error), opener, "2>>%s"})
	}
	return streams
}

// arrayIndex returns the run's index in its job array, or nothing.
func (w Workspace) arrayIndex() string {
	for _, s := range w.Run.Program.Environment {
		if s.Name == "SLURM_ARRAY_TASK_ID" {
			return s.Value
		}
	}
	return ""
}

func (w Workspace) inArray() bool { return w.arrayIndex() != "" }

// jobNumber stands for a job's id at a site that gives none.
func (w Workspace) jobNumber() string { return numberFor(w.Run.Key) }

// arrayNumber stands for the id that the jobs of an array share. Each date of a series has its own.
func (w Workspace) arrayNumber() string {
	_, date, _ := strings.Cut(w.Run.Task, "@")
	return numberFor(w.Run.Agreement + w.Run.Program.Script.Name + date)
}

func numberFor(text string) string { return fmt.Sprint(crc32.ChecksumIEEE([]byte(text)) >> 1) }

var replacementSymbol = regexp.MustCompile(`%(\d*)([%AabJjNnrstux])`)

// fileWord returns a word for the shell that gives the file which one of sbatch's patterns names.
func (w Workspace) fileWord(pattern string) string {
	if strings.Contains(pattern, `\`) {
		return quote(strings.ReplaceAll(pattern, `\`, ""))
	}
	var word strings.Builder
	done := 0
	for _, at := range replacementSymbol.FindAllStringSubmatchIndex(pattern, -1) {
		width, _ := strconv.Atoi(pattern[at[2]:at[3]]) // none is zero
		word.WriteString(quote(pattern[done:at[0]]))
		word.WriteString(w.symbolWord(pattern[at[4]], min(width, 10)))
		done = at[1]
	}
	return word.String() + quote(pattern[done:])
}

func (w Workspace) symbolWord(symbol byte, width int) string {
	const noIndex = "4294967294" // as Slurm has it outside an array
	index := cmp.Or(w.arrayIndex(), noIndex)
	number := "0"
	switch symbol {
	case '%':
		return "%"
	case 's':
		return "batch"
	case 'u':
		return quote(w.Name)
	case 'x':
		return quote(w.Run.Program.Script.Name)
	case 'N':
		return `"${SLURMD_NODENAME:-$(uname -n)}"`
	case 'j', 'J':
		number = `"$job"`
	case 'A':
		number = `"${SLURM_ARRAY_JOB_ID:-$job}"`
	case 'a':
		number = quote(index)
	case 'b':
		number = quote(index[len(index)-1:])
	}
	return fmt.Sprintf(`"$(printf %%0%dd %s)"`, max(1, width), number)
}

// listHosts returns a command that prints a host for each rank, as PBS_NODEFILE has them.
func (w Workspace) listHosts(s *agreement.Script) string {
	hosts := `"$(uname -n)"`
	if w.Slurm {
		hosts = strings.Join(w.Run.Claim.Hosts, " ") // they are plain words
	}
	nodes := int64(max(1, len(w.Run.Claim.Hosts)))
	each := cmp.Or(s.RanksPerNode, (s.Ranks+nodes-1)/nodes, 1)
	return fmt.Sprintf(`for host in %s; do yes "$host" | head -n %d; done`, hosts, each)
}
