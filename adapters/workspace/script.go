package workspace

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// StagingFailed is the exit code of a run whose folder or files could not be set up.
const StagingFailed = 125

// quote makes any text one word to the shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// prepare makes the folders. It refuses a root that another account got to first.
func (w Workspace) prepare() string {
	return fmt.Sprintf("umask 077; %s && [ -O %s ] && %s && %s || exit %d\n",
		ensure(w.Root), quote(w.Root), ensure(filepath.Dir(w.records())), ensure(w.own()), StagingFailed)
}

// ensure makes a folder, and starts no process if it is there.
func ensure(folder string) string {
	return fmt.Sprintf("{ [ -d %s ] || mkdir -p %[1]s; }", quote(folder))
}

// Script returns the shell script that stages a run's files, runs its program at
// most once, and keeps its log and its exit code. The client's text is only ever
// quoted words in it.
func (w Workspace) Script() string {
	records := quote(w.records())
	return fmt.Sprintf(`#!%s
%smkdir %s && cd %[3]s && mkfifo output || exit %d
# The program may signal its whole process group. It cannot start until the logger, which by then ignores that, opens the pipe.
signalled=
trap signalled=1 TERM INT HUP
{ trap '' TERM INT HUP; exec <output; set --; command -v stdbuf >/dev/null && set -- stdbuf -o0; "$@" head -c %d >log; cat >/dev/null; } &
logger=$!
%s[ -z "$signalled" ] || : >signalled
# A process left in the background may keep the output open.
(sleep 1; kill -KILL $logger) >/dev/null 2>&1 &
wait $logger
{ kill -KILL $!; wait $!; } 2>/dev/null
echo $code >exit
exit $code
`, w.Interpreter(), w.prepare(), records, StagingFailed, adapters.MaxLog, w.runBody())
}

// LoginUmask is lines of shell that set the umask. It asks the user's login shell, since profiles are where a umask is set. An
// account that cannot log in gets the usual one.
const LoginUmask = `umask 022
mask=$(timeout 5 "$(getent passwd "$(id -u)" | sed 's/.*://')" -l -c umask 2>/dev/null | tail -n 1)
case $mask in '' | *[!0-7]*) ;; *) umask "$mask" ;; esac
`

func (w Workspace) body() string {
	p := w.Run.Program
	var script strings.Builder
	must := func(format string, args ...any) {
		fmt.Fprintf(&script, "{ %s; } || exit %d\n", fmt.Sprintf(format, args...), StagingFailed)
	}
	transfer := func(i int, t agreement.Transfer, from, to string) {
		must("mkdir -p %s", quote(filepath.Dir(to)))
		from, to = quote(from), quote(to)
		switch t.Mode {
		case "append":
			// A retry must not append again.
			must("[ -e %s ] || { cat %s >>%s && : >%[1]s; }", quote(w.mark(i, to)), from, to)
		case "dontOverwrite":
			must("[ -e %s ] || cp -R %s %[1]s", to, from)
		default:
			must("if [ -d %s ]; then mkdir -p %s && cp -R %[1]s/. %[2]s; else cp %[1]s %[2]s; fi", from, to)
		}
	}
	place := func(uri string) string {
		path, _ := FilePath(uri) // checked when it was offered
		return within(w.shared(), path)
	}

	if w.Umask != nil {
		fmt.Fprintf(&script, "umask %03o\n", *w.Umask)
	} else if w.LoginUmask {
		script.WriteString(LoginUmask)
	}
	must("%s && cd %s", ensure(w.directory()), quote(w.directory()))
	for i, t := range p.Staging {
		if file := within(w.directory(), t.File); IsWeb(t.Source) {
			transfer(i, t, w.download(i), file)
			must("rm %s", quote(w.download(i)))
		} else if t.Source != "" {
			transfer(i, t, place(t.Source), file)
		}
	}
	var commands []string
	for _, step := range []*agreement.Program{w.Run.Before, p, w.Run.After} {
		if step != nil {
			commands = append(commands, "("+w.command(step)+")")
		}
	}
	fmt.Fprintf(&script, "%s\ncode=$?\n", strings.Join(commands, " && "))
	for i, t := range p.Staging {
		file := within(w.directory(), t.File)
		if t.Target != "" && !IsWeb(t.Target) {
			script.WriteString("if [ $code = 0 ]; then\n")
			transfer(i, t, file, place(t.Target))
			script.WriteString("fi\n")
		}
		if t.Delete && !IsWeb(t.Target) {
			fmt.Fprintf(&script, "rm -rf %s\n", quote(file))
		}
	}
	return script.String() + "exit $code\n"
}

func (w Workspace) command(p *agreement.Program) string {
	if p.Script != nil {
		return w.jobScript(p)
	}
	words := []string{"export"}
	for _, s := range w.settings(p) {
		words = append(words, quote(s.Name+"="+s.Value))
	}
	// A program that was staged in is found, though no path leads to it.
	const (
		isOnPath    = `command -v "$program" >/dev/null && [ "${program#*/}" = "$program" ]`
		isNotHere   = `[ ! -f "./$program" ]`
		useFromHere = `{ program="./$program"; [ -x "$program" ] || chmod u+x "$program"; }`
	)
	words = append(words, fmt.Sprintf(`; program=%s; %s || %s || %s; exec "$program"`, quote(p.Executable), isOnPath, isNotHere, useFromHere))
	for _, argument := range p.Arguments {
		words = append(words, quote(argument))
	}
	for _, redirection := range [][2]string{{"<", p.Input}, {">", p.Output}, {"2>", p.Error}} {
		if operator, file := redirection[0], redirection[1]; operator == "2>" && file != "" && file == p.Output {
			words = append(words, "2>&1")
		} else if file != "" {
			words = append(words, operator+quote(file))
		}
	}
	return strings.Join(words, " ")
}

// settings returns the variables that a program gets besides its account's.
func (w Workspace) settings(p *agreement.Program) []api.Setting {
	shared := []api.Setting{{Name: "PARLEY_SHARED", Value: w.shared()}}
	return slices.Concat(Settings(w.Run.Agreement, w.Run.Task, w.Run.Claim), shared, p.Environment)
}

// Settings returns the variables that tell a program what is reserved for it.
func Settings(id, task string, c adapters.Claim) []api.Setting {
	return []api.Setting{
		{Name: "PARLEY_AGREEMENT", Value: id}, {Name: "PARLEY_TASK", Value: task},
		{Name: "PARLEY_CORES", Value: fmt.Sprint(cmp.Or(c.Processes, c.Cores))}, {Name: "PARLEY_HOSTS", Value: strings.Join(c.Hosts, ",")},
		{Name: "PARLEY_END", Value: fmt.Sprint(c.End)},
	}
}
