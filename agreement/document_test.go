package agreement_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/internal/testenv"
)

const clean = `<?xml version="1.0" encoding="UTF-8"?>
<wsag:AgreementOffer xmlns:wsag="http://schemas.ggf.org/graap/2007/03/ws-agreement"
    xmlns:jsdl="http://schemas.ggf.org/jsdl/2005/11/jsdl"
    xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix" xmlns:p="urn:parley:terms:1">
  <wsag:Name>Météo</wsag:Name>
  <wsag:Context><wsag:ServiceProvider>AgreementResponder</wsag:ServiceProvider></wsag:Context>
  <wsag:Terms><wsag:All>
    <wsag:ServiceDescriptionTerm wsag:Name="a" wsag:ServiceName="a"><jsdl:JobDefinition><jsdl:JobDescription>
      <jsdl:Application><posix:POSIXApplication><posix:WallTimeLimit>60</posix:WallTimeLimit></posix:POSIXApplication></jsdl:Application>
      <jsdl:Resources>
        <jsdl:CandidateHosts><jsdl:HostName>alpha</jsdl:HostName></jsdl:CandidateHosts>
        <jsdl:TotalCPUCount><jsdl:Exact>48</jsdl:Exact></jsdl:TotalCPUCount>
        <p:Resource name="gpus" amount="2"/>
      </jsdl:Resources>
    </jsdl:JobDescription></jsdl:JobDefinition></wsag:ServiceDescriptionTerm>
    <wsag:GuaranteeTerm wsag:Name="g"><wsag:ServiceLevelObjective><wsag:CustomServiceLevel>
      <p:Window deadline="2031-03-03T10:00:00Z"/>
    </wsag:CustomServiceLevel></wsag:ServiceLevelObjective><wsag:BusinessValueList/></wsag:GuaranteeTerm>
  </wsag:All></wsag:Terms>
</wsag:AgreementOffer>`

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

// meaning lists all that the model reads from the sample.
func meaning(d *agreement.Document) string {
	task, _ := d.Terms.Terms[0].(*agreement.Description)
	guarantee, _ := d.Terms.Terms[1].(*agreement.Guarantee)
	job := task.Job()
	return fmt.Sprint(d.Name, task.Service, job.Sites, job.Cores, *job.WallTime, job.Resources, len(job.Unread),
		agreement.ReadRelation(xmltree.FirstChild(guarantee.Objective)))
}

func variants(t *testing.T) map[string]string {
	t.Helper()
	latin1, err1 := charmap.ISO8859_1.NewEncoder().String(edit("UTF-8", "ISO-8859-1"))
	little, err2 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edit("UTF-8", "UTF-16"))
	big, err3 := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err1 != nil || err2 != nil || err3 != nil {
		t.Fatal(err1, err2, err3)
	}
	hosts := `<jsdl:CandidateHosts><jsdl:HostName>alpha</jsdl:HostName></jsdl:CandidateHosts>`
	return map[string]string{
		"clean":               clean,
		"other prefixes":      edit("wsag:", "p:", "xmlns:wsag", "xmlns:p", "<p:", "<wsag:", "xmlns:p=", "xmlns:wsag="),
		"a default namespace": edit("<wsag:", "<", "</wsag:", "</", " wsag:", " ", "xmlns:wsag", "xmlns"),
		"a BOM":               "\ufeff" + clean,
		"CRLF":                edit("\n", "\r\n"),
		"Latin-1":             latin1,
		"UTF-16LE":            little,
		"UTF-16BE":            big,
		"comments and CDATA":  edit(">48<", "><!-- was 32 -->4<![CDATA[8]]><", "<wsag:All>", "<wsag:All><!-- tasks -->"),
		"padding":             edit(">48<", ">\n 48 <", ">alpha<", "> alpha\t<", `"2"`, `" 2 "`, `"a"`, `" a"`, ">AgreementResponder", "> AgreementResponder ", `"2"/>`, `"2"> </p:Resource>`),
		"decimals":            edit(">48<", ">48.0<", ">60<", ">60.0<", `"2"`, `"2.0"`),
		"an offset":           edit("10:00:00Z", "15:30:00+05:30"),
		"a bare offset":       edit("T10:00:00Z", " 02:00-0800"),
		"out of order":        edit(hosts, "", "</jsdl:Resources>", hosts+"</jsdl:Resources>"),
		"missing boilerplate": edit("<wsag:BusinessValueList/>", "", "<wsag:ServiceProvider>AgreementResponder</wsag:ServiceProvider>", ""),
		"an extension":        edit("</wsag:Context>", `<x:Ticket xmlns:x="urn:x">7</x:Ticket></wsag:Context>`),
	}
}

func parse(t *testing.T, text string) *agreement.Document {
	t.Helper()
	d, err := agreement.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestAFileAsPeopleSaveItMeansTheSame(t *testing.T) {
	want := "Météoa[alpha] 48 60 [{gpus 2}] 0 {0001-01-01T00:00:00 2031-03-03T10:00:00Z}"
	for name, text := range variants(t) {
		t.Run(name, func(t *testing.T) {
			d := parse(t, text)
			if got := meaning(d); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			if again := parse(t, string(d.XML())); meaning(again) != want || len(again.Repairs) > 0 {
				t.Errorf("what we wrote reads as %s, with repairs %q", meaning(again), again.Repairs)
			}
		})
	}
}

func TestAllThatWeWriteIsValid(t *testing.T) {
	at := time.Date(2031, 3, 3, 9, 0, 0, 0, time.UTC)
	status := api.Status{
		ID: "1", Name: "<&\r>", State: api.Observed, Start: at, End: at, Problem: "a\nb",
		Guarantees: []api.GuaranteeStatus{{Name: "g", State: api.NotDetermined}},
		Tasks: []api.TaskStatus{{
			Name: "a", State: api.NotReady, Site: "alpha", Start: at, End: at,
			Resources: api.Amounts{"cores": 48}, Hosts: []string{"n1"}, Reservation: "r", ReservationState: api.Held,
		}},
	}
	var written [][]byte
	for _, text := range variants(t) {
		a := agreement.Agreement{Status: status, Offer: parse(t, text)}
		fault := &agreement.Fault{Code: agreement.DoesNotFit, Place: "here", Cause: "late", Alternative: &a}
		written = append(written, a.Offer.XML(), xmltree.Write(a.Element()), xmltree.Write(fault.Element(at)))
	}
	if err := testenv.Validate(t, written...); err != nil {
		t.Error(err)
	}
	if testenv.Validate(t, []byte(edit("deadline=", "by="))) == nil {
		t.Error("the schemas accept a misspelt attribute, so they check nothing")
	}
}

func TestExtensionsAndPrefixesAreKept(t *testing.T) {
	d := parse(t, edit("</wsag:Context>", `<x:Ticket xmlns:x="urn:x">7</x:Ticket></wsag:Context>`, "jsdl:", "j:", "xmlns:jsdl", "xmlns:j"))
	got := string(xmltree.Write(agreement.Agreement{Offer: d}.Element()))
	for _, want := range []string{`<x:Ticket xmlns:x="urn:x">7</x:Ticket>`, "<j:Exact>48</j:Exact>"} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is not in\n%s", want, got)
		}
	}
}

func TestBadDocumentsAreRefusedByName(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		code agreement.Code
		says string
	}{
		"empty":              {"", agreement.Malformed, "no root"},
		"JSON":               {"{}", agreement.Malformed, "outside the root"},
		"cut short":          {clean[:600], agreement.Malformed, "line 9: unexpected EOF"},
		"crossed tags":       {edit("</wsag:Name>", "</wsag:Nme>"), agreement.Malformed, "line 5"},
		"two roots":          {clean + "<b/>", agreement.Malformed, "second root"},
		"a DOCTYPE":          {edit("?>", `?><!DOCTYPE a [<!ENTITY e "x">]>`), agreement.Malformed, "DOCTYPE"},
		"undeclared prefix":  {edit("<p:Window", "<q:Window"), agreement.Malformed, `"q" is not declared`},
		"repeated attribute": {edit(`amount="2"`, `amount="2" amount="3"`), agreement.Malformed, "twice"},
		"not UTF-8":          {edit("é", "\xe9"), agreement.Malformed, "invalid UTF-8"},
		"another root":       {"<html/>", agreement.Malformed, "<html>"},
		"too deep":           {strings.Repeat("<a>", 101) + strings.Repeat("</a>", 101), agreement.TooLarge, "100 levels"},
		"not a number":       {edit(">48<", ">many<"), agreement.Invalid, "TotalCPUCount/Exact"},
		"hexadecimal":        {edit(">48<", ">0x30<"), agreement.Invalid, "not a number"},
		"negative":           {edit(`"2"`, `"-2"`), agreement.Invalid, "amount: -2 is less than 0"},
		"a fraction":         {edit(">60<", ">60.5<"), agreement.Invalid, "not a whole number"},
		"impossible date":    {edit("03-03T", "02-30T"), agreement.Invalid, "impossible date"},
		"misspelt attribute": {edit("deadline=", "dedline="), agreement.UnknownTerm, "no attribute dedline"},
		"misspelt element":   {edit("TotalCPUCount", "TotalCores"), agreement.UnknownTerm, "no place for <jsdl:TotalCores>"},
		"said twice":         {edit("<p:Resource", "<jsdl:TotalCPUCount/><p:Resource"), agreement.Invalid, "only one TotalCPUCount"},
		"no Exact":           {edit("<jsdl:Exact>48</jsdl:Exact>", "48"), agreement.Invalid, `"48" does not belong`},
		"no service":         {edit(` wsag:ServiceName="a"`, ""), agreement.Invalid, "ServiceName is missing"},
	} {
		_, err := agreement.Parse([]byte(c.text))
		if agreement.CodeOf(err) != c.code || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %q, %v; want %q, saying %q", name, agreement.CodeOf(err), err, c.code, c.says)
		}
	}
}

func TestTheStandardsExamplesAreRead(t *testing.T) {
	for _, path := range testenv.SharedFiles(t, "schemas/examples/valid/offer.xml", "schemas/examples/valid/template.xml", "schemas/examples/valid/agreement.xml") {
		if d := parse(t, string(testenv.Read(t, path))); len(d.Repairs) > 0 {
			t.Errorf("%s is valid, yet was repaired: %q", filepath.Base(path), d.Repairs)
		}
	}
}

func TestStatesMoveOnlyAsTheStandardAllows(t *testing.T) {
	for _, c := range []struct {
		from, to api.State
		want     bool
	}{
		{"", api.Observed, true}, {"", api.Complete, false}, {"", "", false},
		{api.Pending, api.Rejected, true}, {api.Observed, api.Rejected, false},
		{api.Pending, api.Complete, false}, {api.ObservedAndTerminating, api.Observed, true},
		{api.Terminated, api.Observed, false},
	} {
		if got := c.from.CanBecome(c.to); got != c.want {
			t.Errorf("%q to %q: got %v", c.from, c.to, got)
		}
	}
	if !api.NotReady.CanBecome(api.Completed) || api.Completed.CanBecome(api.Ready) {
		t.Error("a service must only move forwards")
	}
}

func TestRanges(t *testing.T) {
	for content, want := range map[string]string{
		`<jsdl:Exact epsilon="1.5">8</jsdl:Exact>`:                                                          "7 9",
		`<jsdl:LowerBoundedRange exclusiveBound="true">4</jsdl:LowerBoundedRange>`:                          "5 100",
		`<jsdl:UpperBoundedRange>6.5</jsdl:UpperBoundedRange>`:                                              "1 6",
		`<jsdl:Exact>64</jsdl:Exact><jsdl:Exact>2.5</jsdl:Exact><jsdl:Exact>16</jsdl:Exact>`:                "16 64",
		`<jsdl:Range><jsdl:LowerBound>9</jsdl:LowerBound><jsdl:UpperBound>3</jsdl:UpperBound></jsdl:Range>`: "+Inf -Inf",
	} {
		task, _ := parse(t, edit("<jsdl:Exact>48</jsdl:Exact>", content)).Terms.Terms[0].(*agreement.Description)
		if cores := task.Job().Cores; fmt.Sprint(cores.Least(1), cores.Most(100)) != want {
			t.Errorf("%s: got %v to %v, want %s", content, cores.Least(1), cores.Most(100), want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(atos))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := agreement.Parse(data)
		if err != nil {
			if agreement.CodeOf(err) == "" {
				t.Errorf("%v is not a Fault", err)
			}
			return
		}
		if again, err := agreement.Parse(d.XML()); err != nil || len(again.Repairs) > 0 {
			t.Errorf("what we wrote does not read back clean: %v\n%s", err, d.XML())
		}
	})
}

func ExampleDraft() {
	draft := agreement.NewDraft("Two steps", agreement.DefaultTemplate)
	draft.AddJob("mesh", &agreement.Job{Cores: agreement.Exactly(8), WallTime: new(int64(600))})
	draft.AddJob("solve", &agreement.Job{Nodes: agreement.Exactly(4), WallTime: new(int64(3600))})
	draft.AddGuarantee("order", []string{"solve"}, agreement.After{Service: "mesh"})
	offer, err := draft.Offer()
	if err != nil {
		fmt.Println(err)
		return
	}
	for task := range agreement.TermsOf[*agreement.Description](offer.Terms) {
		fmt.Println(task.Service, *task.Job().WallTime)
	}
	// Output:
	// mesh 600
	// solve 3600
}
