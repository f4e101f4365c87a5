package agreement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/internal/testenv"
)

const atos = `<w:Agreement xmlns:w="http://www.ggf.org/namespaces/ws-agreement" xmlns:sla="http://sla.atos.eu" AgreementId="a1">
<w:Context><w:AgreementResponder>host</w:AgreementResponder><w:ServiceProvider>host</w:ServiceProvider>
  <w:ExpirationTime>2031-03-03T11:00:00CET</w:ExpirationTime></w:Context>
<w:Terms><w:All>
  <w:ServiceDescriptionTerm/>
  <w:ServiceDescriptionTerm w:Name="d" w:ServiceName="shop"> a web shop </w:ServiceDescriptionTerm>
  <w:ServiceProperties Name="p" ServiceName="shop"><w:Variables>
    <w:Variable Name="delay" Metric="xs:double"><w:Location>qos:delay</w:Location></w:Variable></w:Variables></w:ServiceProperties>
  <w:GuaranteeTerm Name="fast"><w:ServiceScope>shop</w:ServiceScope><w:ServiceLevelObjective><w:KPITarget>
    <w:KPIName>delay</w:KPIName><w:CustomServiceLevel>{"constraint": "delay LT 2"}</w:CustomServiceLevel>
  </w:KPITarget></w:ServiceLevelObjective></w:GuaranteeTerm>
</w:All></w:Terms></w:Agreement>`

func TestAnAtosAgreementIsAnOrdinaryOne(t *testing.T) {
	d := parse(t, atos)
	var got []string
	for term := range d.Terms.Leaves() {
		switch term := term.(type) {
		case *agreement.Description:
			got = append(got, term.Service+"="+xmltree.Text(term.Content()))
		case *agreement.Properties:
			got = append(got, term.Variables[0].Name)
		case *agreement.Guarantee:
			got = append(got, fmt.Sprint(term.Scope, xmltree.Text(term.Objective)))
		}
	}
	want := []string{"unnamed-1=", "shop=a web shop", "delay", `[shop]{"constraint": "delay LT 2"}`}
	if !slices.Equal(got, want) || d.ID != "a1" || d.Context.Expiration.String() != "2031-03-03T10:00:00Z" {
		t.Errorf("got %q, id %q, until %v", got, d.ID, d.Context.Expiration)
	}
}

func TestWhatHasNoSingleMeaningIsNamed(t *testing.T) {
	for text, says := range map[string]string{
		strings.Replace(atos, "CET", "CST", 1):           "the zone CST has no single meaning",
		strings.Replace(atos, "03-03T", "02-30T", 1):     "impossible date",
		strings.Replace(atos, "a web shop", "$what", 1):  "$what is a placeholder that was never filled in",
		edit(">48<", ">${cores}<"):                       "${cores} is a placeholder",
		strings.Replace(atos, ">host<", ">somebody<", 1): `"host" is not one of`,
	} {
		if _, err := agreement.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestJobsWithThingsKeptElsewhere(t *testing.T) {
	const limit = "<posix:POSIXApplication><posix:WallTimeLimit>60</posix:WallTimeLimit></posix:POSIXApplication>"
	const count = "<jsdl:TotalCPUCount><jsdl:Exact>48</jsdl:Exact></jsdl:TotalCPUCount>"
	wallclock := `<g:WallclockTime xmlns:g="http://vcgr.cs.virginia.edu/jsdl/genii"><jsdl:UpperBoundedRange>60.0</jsdl:UpperBoundedRange></g:WallclockTime>`
	for name, text := range map[string]string{
		"Genesis II": edit(limit, "", count, count+wallclock),
		"Grisu":      edit(count, "", limit, limit+"<jsdl:TotalCPUCount>48</jsdl:TotalCPUCount>"),
		"WSAG4J":     edit("<jsdl:JobDefinition>", "", "</jsdl:JobDefinition>", ""),
	} {
		if got, want := meaning(parse(t, text)), meaning(parse(t, clean)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

// The other families hold terms in languages whose schemas we do not have.
func TestDialectsAreWrittenBackValid(t *testing.T) {
	var written [][]byte
	for _, path := range testenv.SharedFiles(t, "corpus/atos/*", "corpus/seaclouds/*", "corpus/isa-*/*") {
		if d, err := agreement.Parse(testenv.Read(t, path)); err == nil {
			written = append(written, d.XML())
		}
	}
	if err := testenv.Validate(t, append(written, parse(t, atos).XML())...); err != nil || len(written) < 40 {
		t.Errorf("%d documents: %v", len(written), err)
	}
}

// damage moves, copies, empties or removes one element, or gives it text.
func damage(random *rand.Rand, root *etree.Element) {
	all := root.FindElements(".//*")
	if len(all) == 0 {
		return
	}
	e, other := all[random.IntN(len(all))], all[random.IntN(len(all))]
	switch random.IntN(6) {
	case 0:
		e.Parent().RemoveChild(e)
	case 1:
		xmltree.Graft(other, e)
	case 2:
		e.Parent().InsertChildAt(0, e.Copy())
	case 3:
		e.Child = nil
	case 4:
		e.Attr = slices.DeleteFunc(e.Attr, func(a etree.Attr) bool { return !xmltree.IsDeclaration(a) })
	default:
		e.CreateText("7")
	}
}

func TestADamagedDocumentIsRefusedOrSettles(t *testing.T) {
	random, read := rand.New(rand.NewPCG(8, 1)), 0
	for i := range 4000 {
		root, err := xmltree.Read([]byte([]string{clean, atos}[i%2]))
		if err != nil {
			t.Fatal(err)
		}
		for range 1 + random.IntN(3) {
			damage(random, root)
		}
		data := xmltree.Write(root)
		d, err := agreement.Parse(data)
		if err != nil {
			if agreement.CodeOf(err) == "" {
				t.Fatalf("%v is not a Fault:\n%s", err, data)
			}
			continue
		}
		read++
		for term := range agreement.TermsOf[*agreement.Description](d.Terms) {
			if term.Content() == nil {
				t.Fatalf("a description has no content:\n%s", data)
			}
			term.Job()
		}
		if again, err := agreement.Parse(d.XML()); err != nil || string(again.XML()) != string(d.XML()) {
			t.Fatalf("what we wrote does not read back the same: %v\n%s", err, d.XML())
		}
	}
	if read < 400 {
		t.Errorf("only %d were read", read)
	}
}
