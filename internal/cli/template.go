package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
)

func (c *console) templateCommand() *cobra.Command {
	return groupCommand("template", "Check documents, and list, publish and withdraw templates",
		c.checkCommand(), c.listTemplatesCommand(), c.showTemplateCommand(), c.publishCommand(), c.deleteTemplateCommand())
}

func (c *console) listTemplatesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the templates that offers can name",
		Example: "  parley template list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := client.Collect(connect().Templates(cmd.Context()))
			if err != nil {
				return err
			}
			return show(c, api.Page[client.Template]{Items: all}, func(page api.Page[client.Template]) {
				t := newTable(c.out, "ID", "NAME")
				for _, template := range page.Items {
					t.row(template.ID, template.Name)
				}
				t.flush()
			})
		},
	}
}

func (c *console) showTemplateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show ID",
		Short:   "Print a template",
		Example: "  parley template show workflow > workflow.xml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			template, err := connect().Template(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(c, template, func(t client.Template) { fmt.Fprint(c.out, t.XML) })
		},
	}
}

func (c *console) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "publish FILE",
		Short:   "Add a template, or replace the one with its id (for admins)",
		Example: "  parley template publish small-jobs.xml",
		Args:    cobra.ExactArgs(1),
	}
	given := cmd.Flags().String("id", "", "the id, for a template that has no TemplateId")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		data, err := c.readFile(args[0])
		if err != nil {
			return err
		}
		doc, err := agreement.Parse(data)
		if err != nil {
			return err
		}
		if doc.Kind != agreement.TemplateKind {
			return agreement.Invalid.In(args[0], "the document is an %s, not a Template", doc.Kind)
		}
		id := cmp.Or(*given, doc.ID, doc.Context.TemplateID)
		if id == "" {
			return badInput{errors.New("the template has no TemplateId: give it one with --id")}
		}
		template, err := connect().PublishTemplate(cmd.Context(), id, data)
		if err != nil {
			return err
		}
		return show(c, template, func(t client.Template) { fmt.Fprintf(c.out, "Template %s is published.\n", printable(t.ID)) })
	}
	return cmd
}

func (c *console) deleteTemplateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete ID",
		Short:   "Withdraw a published template; agreements made on it stand (for admins)",
		Example: "  parley template delete small-jobs",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := connect().DeleteTemplate(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if !c.json {
				fmt.Fprintf(c.out, "Template %s is withdrawn.\n", printable(args[0]))
			}
			return nil
		},
	}
}
