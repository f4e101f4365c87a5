package cli

import (
	_ "embed"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/client"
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
		cmd, _, _ := root.Find(strings.Fields(line)[1:]) // a test sees that each is found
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
	{"Book:", "quote book convert hold negotiate accept extend change cancel"},
	{"Run and follow:", "list show watch webhook run env logs tasks measure violations assessments console"},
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

// completeFromService has the shell offer live agreements' ids and sites' names.
func completeFromService(cmd *cobra.Command) {
	for _, member := range cmd.Commands() {
		completeFromService(member)
	}
	if cmd.Flags().Lookup("site") != nil {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc("site", completeSites))
	}
	switch first := strings.Trim(strings.Fields(cmd.Use + " -")[1], "[]."); {
	case first == "ID" && (cmd.Parent() == cmd.Root() || slices.Contains([]string{"app", "team"}, cmd.Parent().Name())):
		cmd.ValidArgsFunction = completeAgreements
	case first == "NAME" && cmd.Parent().Name() == "site":
		cmd.ValidArgsFunction = completeSites
	}
}

func completeAgreements(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	const most = 200
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	for status, err := range connect().LiveAgreements(cmd.Context()) {
		if err != nil || len(ids) == most {
			break
		}
		ids = append(ids, cobra.CompletionWithDesc(status.ID, printable(status.Name)))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func completeSites(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	sites, _ := client.Collect(connect().Sites(cmd.Context())) // with no service there is nothing to offer
	for _, s := range sites {
		names = append(names, printable(s.Name))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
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
