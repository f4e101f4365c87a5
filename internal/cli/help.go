package cli

import (
	_ "embed"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/internal/store"
)

// examples has a line for each command that is made without one.
//
//go:embed examples.txt
var examples string

// illustrate gives each command its examples, and a group those of its first members.
func illustrate(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for line := range strings.Lines(examples) {
		_, call, _ := strings.Cut(line, "parley ")
		cmd, _, _ := root.Find(strings.Fields(call)) // a test sees that each is found
		cmd.Example = "  " + strings.TrimSpace(line)
	}
	var inherit func(*cobra.Command)
	inherit = func(cmd *cobra.Command) {
		var firsts []string
		for _, member := range cmd.Commands() {
			inherit(member)
			first, _, _ := strings.Cut(member.Example, "\n")
			firsts = append(firsts, first)
		}
		if cmd.Example == "" {
			cmd.Example = strings.Join(firsts[:min(3, len(firsts))], "\n")
		}
	}
	inherit(root)
}

// topics sorts the commands in the first page of help.
var topics = [][2]string{
	{"Book:", "free quote book convert hold negotiate accept extend change cancel"},
	{"Run and follow:", "list show watch notify webhook run env logs fetch tasks measure violations assessments usage console"},
	{"Find, trade and share:", "sites app market account registry team worker"},
	{"Administer:", "demo serve agent site template token whoami audit backup restore fsck"},
	{"Check and measure:", "conformance simulate bench"},
}

func sortByTopic(root *cobra.Command) {
	for _, topic := range topics {
		root.AddGroup(&cobra.Group{ID: topic[0], Title: topic[0]})
		for _, cmd := range root.Commands() {
			if slices.Contains(strings.Fields(topic[1]), cmd.Name()) {
				cmd.GroupID = topic[0]
			}
		}
	}
}

// release is set when an archive is built. Otherwise Go's own record of the source is used.
var release string

func (c *console) versionCommand() *cobra.Command {
	type version struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
		Store    int    `json:"store_format"`
	}
	return &cobra.Command{Use: "version", Short: "Say which Parley this is", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		v := version{release, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, store.Format}
		if info, ok := debug.ReadBuildInfo(); ok && release == "" {
			v.Version = info.Main.Version
		}
		return show(c, v, func(v version) {
			fmt.Fprintf(c.out, "parley %s (%s, %s; store format %d)\n", v.Version, v.Go, v.Platform, v.Store)
		})
	}}
}
