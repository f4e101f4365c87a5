package templates_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/templates"
	"parley.example/parley/templates/location"
)

func mustParse(t testing.TB, data []byte) *templates.Template {
	t.Helper()
	template, err := templates.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func expect(t *testing.T, what string, err error, broken string) {
	t.Helper()
	if (err == nil) != (broken == "") || err != nil && !strings.Contains(err.Error(), broken) {
		t.Errorf("%s: got %v, want %q", what, err, broken)
	}
}

func TestParticlesAndMultiplicity(t *testing.T) {
	const resources, count = "//jsdl:Resources", `<xs:element name="TotalCPUCount"/>`
	multiplicity := func(m string) string {
		return `<e:ConstraintAnnotation xmlns:e="http://schemas.scai.fraunhofer.de/2008/11/wsag4j/engine"><e:Multiplicity>` + m + `</e:Multiplicity></e:ConstraintAnnotation>`
	}
	for _, c := range []struct{ location, constraint, after, broken string }{
		{resources, `<xs:sequence>` + count + `<xs:any namespace="##other"/></xs:sequence>`, "", ""},
		{resources, `<xs:sequence>` + count + `<xs:element ref="p:Resource" maxOccurs="0"/></xs:sequence>`, "", "<Resource> at AgreementOffer/"},
		{resources, `<xs:sequence>` + count + `<xs:any/><xs:element name="More"/></xs:sequence>`, "", "breaks sequence(TotalCPUCount, any(##any), More)"},
		{resources, `<xs:all><xs:element ref="p:Resource"/>` + count + `</xs:all>`, "", ""},
		{resources, `<xs:group ref="g"/>`, `<xs:group name="g"><xs:choice maxOccurs="2">` + count + `<xs:element ref="p:Resource"/></xs:choice></xs:group>`, ""},
		{resources, `<xs:group ref="g"/>`, `<xs:group name="g"><xs:choice>` + count + `<xs:element ref="p:Resource"/></xs:choice></xs:group>`, "<Resource>"},
		{resources, `<xs:sequence>` + count + `<xs:element ref="p:Resource"><xs:complexType><xs:attribute name="name" fixed="fpgas"/></xs:complexType></xs:element></xs:sequence>`, "", `"gpus" at`},
		{"//jsdl:TotalCPUCount", `<xs:choice><xs:element name="Exact" fixed="48.0"/></xs:choice>`, "", ""},
		{"//jsdl:TotalCPUCount", `<xs:choice><xs:element name="Exact" type="xs:negativeInteger"/></xs:choice>`, "", "type xs:negativeInteger"},
		{"//jsdl:TotalCPUCount", `<xs:maxInclusive value="47"/>`, "", "Exact breaks maxInclusive 47"},
		{cores, "", multiplicity("1"), ""},
		{"//jsdl:HostName", "", multiplicity("1_TO_N"), "finding 0 nodes at its Location breaks multiplicity 1_TO_N"},
		{resources + "/*", "", multiplicity("0_TO_1"), "finding 2 nodes"},
	} {
		data := bytes.Replace(templateWith(c.location, c.constraint), []byte("</wsag:Item>"), []byte(c.after+"</wsag:Item>"), 1)
		expect(t, c.constraint+c.after, mustParse(t, data).Comply(sampleOffer("small")), c.broken)
	}
}

func TestALocationThatNoOfferHasIsRefused(t *testing.T) {
	_, err := templates.Parse(templateWith("/wsag:Template/wsag:Name", ""))
	expect(t, "a path into the template", err, "can select nothing")
}

func TestIncompleteItemsAreRefused(t *testing.T) {
	item := agreement.WSAG.New("Item")
	_, err := templates.CompileItem(item, item)
	expect(t, "no location", err, "its Location: it is missing")
	agreement.WSAG.AddText(item, "Location", "/*")
	_, err = templates.CompileItem(item, item)
	expect(t, "no constraint", err, "ItemConstraint is missing")
}

func TestAnItemThatRunsOutOfStepsIsBroken(t *testing.T) {
	for _, c := range [][2]string{
		{"//*[count(//*) > 0]", ""}, {"/*/wsag:Name", `<xs:pattern value="` + strings.Repeat(".?", 100) + `"/>`},
		{"/*", `<xs:choice maxOccurs="9">` + strings.Repeat("<xs:any/>", 50) + `</xs:choice>`},
	} {
		doc, err := agreement.Parse(templateWith(c[0], c[1]))
		if err != nil {
			t.Fatal(err)
		}
		item, err := templates.CompileItem(agreement.WSAG.Find(doc.Root(), "CreationConstraints", "Item"), doc.Root())
		if err != nil {
			t.Fatal(err)
		}
		offer := sampleOffer("small").Root()
		if short, ample := item.Check(offer, new(location.Budget(100))), item.Check(offer, templates.NewBudget()); !strings.Contains(fmt.Sprint(short), "too many steps") || len(ample) > 0 {
			t.Errorf("%s: got %q with few steps, and %q with enough", c[0], short, ample)
		}
	}
}

func TestALimitInWorkflowHoldsHoweverTheTaskIsWritten(t *testing.T) {
	const nodes, wall, atMost64 = "//jsdl:TotalResourceCount/jsdl:Exact", "//posix:WallTimeLimit", `<xs:maxInclusive value="64"/>`
	n, upTo := agreement.Exactly, func(high float64) agreement.Range { return agreement.Range{{Low: 2, High: high}} }
	type job = agreement.Job
	for _, c := range []struct {
		location, constraint string
		job                  job
		broken               string
	}{
		{cores, atMost64, job{}, ""},
		{cores, atMost64, job{Cores: upTo(64)}, ""},
		{cores, atMost64, job{Nodes: n(4), CoresPerNode: n(16)}, ""},
		{cores, atMost64, job{Cores: upTo(65)}, `task "t" could take 2 to 65 cores, which breaks maxInclusive 64`},
		{cores, atMost64, job{Nodes: n(5), CoresPerNode: n(16)}, "80 cores"},
		{cores, atMost64, job{Cores: n(64), CoresPerNode: n(48)}, "96 cores"},
		{cores, atMost64, job{Nodes: n(1)}, "any number of cores"},
		{cores, atMost64, job{Cores: n(1), Exclusive: true}, "any number of cores"},
		{cores, `<xs:minInclusive value="2"/>`, job{}, "1 cores"},
		{cores, `<xs:enumeration value="2"/><xs:enumeration value="8"/>`, job{Cores: upTo(8)}, "only exact values"},
		{"/*/wsag:Terms/wsag:All/*[@wsag:Name='t']" + cores, atMost64, job{Nodes: n(1)}, "any number"},
		{"/*/wsag:Terms/wsag:All/*[@wsag:Name='u']" + cores, atMost64, job{Nodes: n(1)}, ""},
		{nodes + " | " + cores, atMost64, job{Nodes: n(2), CoresPerNode: n(33)}, "66 cores"},
		{nodes, atMost64, job{Cores: n(128), CoresPerNode: n(2)}, ""},
		{nodes, atMost64, job{Cores: n(128)}, "1 to 128 nodes"},
		{"//jsdl:TotalPhysicalMemory/*", atMost64, job{Nodes: n(3), MemoryPerNode: n(32)}, "96 bytes"},
		{"//jsdl:IndividualPhysicalMemory/*", atMost64, job{Memory: n(65)}, "65 bytes"},
		{wall, atMost64, job{Runtimes: []agreement.Runtime{{Seconds: 65}}}, "65 seconds"},
		{wall, atMost64, job{Runtimes: []agreement.Runtime{{Seconds: 65}}, WallTime: new(int64(64))}, ""},
		{wall, atMost64, job{Cores: n(2), TotalCPUTime: n(130)}, "65 seconds"},
		{"//jsdl:HostName", `<xs:enumeration value="a"/>`, job{}, "could run at any site"},
		{"//jsdl:HostName", `<xs:enumeration value="a"/>`, job{Sites: []string{"a"}}, ""},
	} {
		draft := agreement.NewDraft("", agreement.DefaultTemplate)
		draft.AddJob("t", &c.job)
		offer, err := draft.Offer()
		if err != nil {
			t.Fatal(err)
		}
		plain := mustParse(t, templateWith(c.location, c.constraint))
		builtin, err := templates.Compile(plain.WithTemplateID(agreement.DefaultTemplate))
		if err != nil {
			t.Fatal(err)
		}
		expect(t, fmt.Sprintf("%s, %+v", c.location, c.job), builtin.Comply(offer), c.broken)
		expect(t, "under another id", plain.Comply(offer), "")
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add(cores, `<xs:simpleType><xs:list itemType="xs:int"/></xs:simpleType><xs:pattern value="\d+"/>`)
	f.Add("$this/*[1]//jsdl:* | //@name", `<xs:choice maxOccurs="unbounded"><xs:any/><xs:all><xs:element name="a" fixed="1"/></xs:all></xs:choice>`)
	offer := sampleOffer("")
	f.Fuzz(func(t *testing.T, location, constraint string) {
		doc, err := agreement.Parse(templateWith(location, constraint))
		var template *templates.Template
		if err == nil {
			template, err = templates.Compile(doc.WithTemplateID(agreement.DefaultTemplate))
		}
		if err != nil {
			if agreement.CodeOf(err) == "" {
				t.Errorf("%v is not a Fault", err)
			}
			return
		}
		if first, second := fmt.Sprint(template.Comply(offer)), fmt.Sprint(template.Comply(offer)); first != second {
			t.Errorf("the verdict changed from %s to %s", first, second)
		}
	})
}

// BenchmarkComply checks an offer against the ten items of WSAG4J's sample.
func BenchmarkComply(b *testing.B) {
	template := mustParse(b, []byte(strings.NewReplacer(
		"$TOTALRESOURCES", "8", "$STARTTIME", "2200-01-01T10:00:00Z", "$ENDTIME", "2200-01-01T12:00:00Z", "$DURATION", "15",
	).Replace(string(testenv.Read(b, testenv.Shared(b, "corpus/wsag4j-betaas/sample-template.xml"))))))
	drafted, err := template.Draft().Offer()
	if err != nil {
		b.Fatal(err)
	}
	offer, err := agreement.Parse(xmltree.Write(drafted.Root()))
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if err := template.Comply(offer); err != nil {
			b.Fatal(err)
		}
	}
}
