package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/beevik/etree"
	"github.com/spf13/cobra"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/guarantee"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/templates"
)

var errNotCompliant = errors.New("the offer does not comply with the template")

// verdict is what "template check" finds.
type verdict struct {
	Documents []*reading `json:"documents"`
	// Template and Compliant are set if an offer was checked against a template.
	Template  string   `json:"template,omitempty"`
	Compliant *bool    `json:"compliant,omitempty"`
	Breaches  []string `json:"breaches"`
}

// reading is one file as Parley understands it.
type reading struct {
	File       string   `json:"file"`
	Kind       string   `json:"kind"` // template, offer, agreement or job
	Name       string   `json:"name,omitempty"`
	Normalised []string `json:"normalised"`
	Warnings   []string `json:"warnings"`

	doc *agreement.Document
}

func (c *console) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE [OFFER]",
		Short: "Read a template, offer, agreement or JSDL job, and say what was normalised",
		Long: "Read a template, offer, agreement or JSDL job, and say what was normalised. No service is needed.\n\n" +
			"With OFFER, check that against the template in FILE. An offer alone is checked against the built-in\n" +
			"template that it names. Exit status: 0 readable and compliant, 3 not compliant, 2 unreadable.",
		Example: "  parley template check agreement.xml\n  parley template check template.xml offer.xml",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(_ *cobra.Command, files []string) error {
			v := &verdict{}
			for _, file := range files {
				r, err := c.readDocument(file)
				if err != nil {
					return fmt.Errorf("%s: %w", file, err)
				}
				v.Documents = append(v.Documents, r)
			}
			if err := v.judge(); err != nil {
				return err
			}
			if err := show(c, v, c.drawVerdict); err != nil || len(v.Breaches) == 0 {
				return err
			}
			return errNotCompliant
		},
	}
}

func (c *console) readDocument(file string) (*reading, error) {
	data, err := c.readFile(file)
	if err != nil {
		return nil, err
	}
	r := &reading{File: file, Kind: "job"}
	root, notXML := agreement.ReadXML(data)
	isJob := notXML != nil || root.Tag == "JobDefinition" || root.Tag == "adag"
	if isJob {
		r.doc, err = importer.Import(data, importer.Options{})
	} else {
		r.Kind = cmp.Or(map[string]string{"Template": "template", "AgreementOffer": "offer"}[root.Tag], "agreement")
		agreement.StripState(root)
		r.doc, err = agreement.FromTree(root, nil)
	}
	if err != nil {
		return nil, err
	}
	if isJob {
		r.Normalised = r.doc.Context.Notes
	}
	r.Name = r.doc.Name
	r.Normalised = append(r.Normalised, r.doc.Repairs...)
	r.findPlaceholders(agreement.WSAG.Find(r.doc.Root(), "Terms"))
	if _, err := guarantee.Compile(r.doc); err != nil && r.doc.Kind != agreement.TemplateKind {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the service would refuse it: %v", err))
	}
	return r, nil
}

// findPlaceholders warns of what is lawful as text, but probably an oversight.
func (r *reading) findPlaceholders(parent *etree.Element) {
	for e := range xmltree.Children(parent) {
		if err := agreement.Unfilled(xmltree.Text(e)); err != nil && !agreement.POSIX.Has(e) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %v", xmltree.Path(e), err))
		}
		r.findPlaceholders(e)
	}
}

func (v *verdict) judge() error {
	first := v.Documents[0]
	offer := v.Documents[len(v.Documents)-1]
	if first == offer && first.doc.Kind != agreement.TemplateKind {
		builtin, err := templates.Builtin()
		id := cmp.Or(offer.doc.Context.TemplateID, offer.doc.Context.TemplateName, agreement.DefaultTemplate)
		if template := builtin[id]; template != nil {
			v.compare(template, offer)
		} else {
			offer.Warnings = append(offer.Warnings, fmt.Sprintf("it was not checked against its template, %q: give that file first", id))
		}
		return err
	}
	template, err := templates.Compile(first.doc)
	switch {
	case first == offer && agreement.CodeOf(err) == agreement.UnknownTerm:
		first.Warnings = append(first.Warnings, fmt.Sprintf("it cannot be published: %v", err))
	case err != nil:
		return fmt.Errorf("%s: %w", first.File, err)
	case first == offer:
	case offer.doc.Kind == agreement.TemplateKind:
		return agreement.Invalid.In(offer.File, "the second file must be an offer, not a Template")
	default:
		v.compare(template, offer)
	}
	return nil
}

func (v *verdict) compare(template *templates.Template, offer *reading) {
	if id := offer.doc.Context.TemplateID; offer.Kind != "job" && id != "" && template.ID != "" && id != template.ID {
		v.Breaches = append(v.Breaches, fmt.Sprintf("TemplateId is %q, not %q", id, template.ID))
	}
	v.Breaches = append(v.Breaches, template.Breaches(offer.doc)...)
	v.Template = cmp.Or(template.ID, template.Name, v.Documents[0].File)
	v.Compliant = new(len(v.Breaches) == 0)
}

func (c *console) drawVerdict(v *verdict) {
	lines := func(label string, texts []string) {
		for _, text := range texts {
			fmt.Fprintf(c.out, "  %s%s\n", label, printable(text))
		}
	}
	for _, r := range v.Documents {
		fmt.Fprintf(c.out, "%s: a readable %s\n", printable(r.File), r.Kind)
		lines("normalised: ", r.Normalised)
		lines("warning: ", r.Warnings)
	}
	switch {
	case len(v.Breaches) > 0:
		fmt.Fprintf(c.out, "It breaks the template %s:\n", printable(v.Template))
		lines("", v.Breaches)
	case v.Compliant != nil:
		fmt.Fprintf(c.out, "It complies with the template %s.\n", printable(v.Template))
	}
}
