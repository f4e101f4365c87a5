package templates_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/templates"
)

const cores = "//jsdl:TotalCPUCount/jsdl:Exact"

func templateWith(location, constraint string) []byte {
	return fmt.Appendf(nil, `<wsag:Template xmlns:wsag=%q xmlns:jsdl=%q xmlns:p=%q xmlns:xs=%q xmlns:posix=%q>
		<wsag:Name>Small jobs</wsag:Name><wsag:Context/><wsag:Terms/><wsag:CreationConstraints>
		<wsag:Item wsag:Name="rule"><wsag:Location>%s</wsag:Location><wsag:ItemConstraint>%s</wsag:ItemConstraint></wsag:Item>
		</wsag:CreationConstraints></wsag:Template>`,
		agreement.WSAG.URI, agreement.JSDL.URI, agreement.Parley.URI, agreement.XS.URI, agreement.POSIX.URI, location, constraint)
}

func sampleOffer(template string) *agreement.Document {
	draft := agreement.NewDraft("Météo", template)
	draft.AddJob("mesh", &agreement.Job{Cores: agreement.Exactly(48), Resources: []agreement.Resource{{Name: "gpus", Amount: 2}}})
	deadline, _ := agreement.ParseTime("2031-03-03T10:00:00Z")
	draft.AddGuarantee("g", nil, agreement.Window{Deadline: deadline})
	offer, _ := draft.Offer()
	return offer
}

func TestCompliance(t *testing.T) {
	for _, c := range []struct{ location, constraint, broken string }{
		{cores, `<xs:minInclusive value="48"/><xs:maxInclusive value="48.0"/>`, ""},
		{cores, `<xs:maxInclusive value="9"/>`, `rule: "48" at AgreementOffer/Terms/All/ServiceDescriptionTerm[mesh]`},
		{cores, `<xs:minExclusive value="48"/><xs:maxExclusive value="48"/>`, "minExclusive 48 and maxExclusive 48"},
		{cores, `<xs:enumeration value="4.8E1"/>`, ""},
		{cores, `<xs:enumeration value="16"/><xs:enumeration value="32"/>`, "enumeration 16, 32"},
		{cores, `<xs:totalDigits value="1"/><xs:fractionDigits value="0"/>`, "breaks totalDigits 1"},
		{cores, `<xs:simpleType><xs:restriction base="xs:negativeInteger"/></xs:simpleType>`, "negativeInteger"},
		{"//p:Resource[@name='gpus']/@amount", `<xs:maxInclusive value="1"/>`, "@amount breaks maxInclusive 1"},
		{"//p:*/@deadline", `<xs:maxInclusive value="2031-03-03T10:30:00+01:00"/>`, "maxInclusive"},
		{"//p:Window/@deadline", `<xs:maxInclusive value="2031-03-03T11:00:00+01:00"/>`, ""},
		{"/*/wsag:Name", `<xs:length value="5"/><xs:pattern value="M.*"/>`, ""},
		{"/*/wsag:Name/text()", `<xs:pattern value="M"/><xs:minLength value="6"/>`, "minLength 6 and pattern M"},
		{"declare namespace w='" + agreement.WSAG.URI + "';$this/w:AgreementOffer/w:Name", `<xs:maxLength value="4"/>`, "maxLength 4"},
		{"//jsdl:TotalResourceCount", `<xs:maxInclusive value="0"/>`, ""},
	} {
		template, err := templates.Parse(templateWith(c.location, c.constraint))
		if err != nil {
			t.Errorf("%s %s: %v", c.location, c.constraint, err)
			continue
		}
		err = template.Comply(sampleOffer("small"))
		if (err == nil) != (c.broken == "") || err != nil && !strings.Contains(err.Error(), c.broken) {
			t.Errorf("%s %s: got %v, want %q", c.location, c.constraint, err, c.broken)
		}
	}
}

func TestATemplateThatCannotBeEvaluatedIsRefused(t *testing.T) {
	for _, c := range [][2]string{
		{"//jsdl:Exact junk", ""}, {"for $x in //a return $x", ""}, {"//q:Exact", ""}, {"count(//a)", ""}, {"", ""},
		{cores, `<xs:maxInclusive value="lots"/>`}, {cores, `<xs:maximum value="1"/>`}, {cores, `<xs:length value="-1"/>`},
		{cores, `<xs:pattern value="("/>`}, {cores, `<xs:pattern value="(?i)a"/>`}, {"//a) junk (", ""},
		{cores, `<xs:maxInclusive/>`}, {cores, `<xs:whiteSpace value="trim"/>`},
		{cores, `<xs:simpleType><xs:restriction base="q:Size" xmlns:q="urn:q"/></xs:simpleType>`},
		{cores, `<xs:simpleType><xs:restriction base="xs:string"><xs:maxInclusive value="1"/></xs:restriction></xs:simpleType>`},
		{cores, `<xs:group ref="absent"/>`}, {cores, `<xs:group name="g"><xs:sequence><xs:group ref="g"/></xs:sequence></xs:group>`},
		{cores, `<xs:sequence minOccurs="2"/>`}, {cores, `<xs:sequence><xs:element/></xs:sequence>`},
		{cores, `<xs:sequence/><xs:length value="1"/>`},
	} {
		if _, err := templates.Parse(templateWith(c[0], c[1])); agreement.CodeOf(err) != agreement.Invalid {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func TestCatalogSurvivesARestart(t *testing.T) {
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	open := func() *templates.Catalog {
		c, err := templates.OpenCatalog(s)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	for id, wantNew := range map[string]bool{"small": true, "workflow": false} {
		if _, created, err := open().Put(id, templateWith(cores, `<xs:maxInclusive value="8"/>`)); err != nil || created != wantNew {
			t.Fatalf("Put(%s) = %v, %v", id, created, err)
		}
		if template, err := open().For(sampleOffer(id)); err != nil || template.ID != id || template.Comply(sampleOffer(id)) == nil {
			t.Errorf("%s did not come back: %v", id, err)
		}
		if err := open().Delete(id); err != nil {
			t.Error(err)
		}
	}
	if _, err := open().For(sampleOffer("small")); agreement.CodeOf(err) != agreement.UnknownTemplate {
		t.Errorf("a deleted template gave %v", err)
	}
	if template, err := open().For(sampleOffer("")); err != nil || template.Comply(sampleOffer("")) != nil {
		t.Errorf("the built-in template did not return: %v", err)
	}
	if err := open().Delete("workflow"); agreement.CodeOf(err) != agreement.Invalid {
		t.Errorf("deleting the built-in template gave %v", err)
	}
}

func TestBuiltinTemplatesAreValidAndTheirDefaultsComply(t *testing.T) {
	all, err := templates.Builtin()
	if err != nil {
		t.Fatal(err)
	}
	for id, template := range all {
		offer, err := template.Draft().Offer()
		if err == nil {
			err = template.Comply(offer)
		}
		if err == nil {
			err = testenv.Validate(t, template.XML(), offer.XML())
		}
		if err != nil {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func ExampleTemplate_Comply() {
	template, err := templates.Parse(templateWith("//p:Resource/@amount", `<xs:maxInclusive value="1"/>`))
	if err == nil {
		err = template.Comply(sampleOffer("small"))
	}
	fmt.Println(agreement.CodeOf(err))
	// Output: not-compliant
}

func TestTheLargestWorkflowIsWithinTheBudget(t *testing.T) {
	draft := agreement.NewDraft("", agreement.DefaultTemplate)
	for i := range 50_000 {
		draft.AddJob(fmt.Sprint(i), &agreement.Job{Cores: agreement.Exactly(2), Nodes: agreement.Exactly(1), WallTime: new(int64(5))})
	}
	all, err := templates.Builtin()
	offer, _ := draft.Offer()
	if err == nil {
		err = all[agreement.DefaultTemplate].Comply(offer)
	}
	if err != nil {
		t.Error(err)
	}
}
