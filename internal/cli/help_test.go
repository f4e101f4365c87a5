package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// Each line of an example that calls parley must name a command, with flags and arguments that it takes.
func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		} else if !strings.Contains(cmd.Example, cmd.CommandPath()+" ") && !strings.Contains(cmd.Example+"\n", cmd.CommandPath()+"\n") {
			t.Errorf("%s has no example of its own", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, call, _ := strings.Cut(line, "parley ")
			words := strings.Fields(call)
			if end := slices.IndexFunc(words, func(w string) bool { return w == "|" || w == ">" || w == "#" }); end >= 0 {
				words = words[:end]
			}
			if strings.ContainsAny(call, `'"`) {
				continue // only a shell could split it
			}
			found, rest, err := new(console).rootCommand().Find(words)
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
		for _, member := range cmd.Commands() {
			visit(member)
		}
	}
	visit(new(console).rootCommand())
}
