package facet_test

import (
	"fmt"
	"html"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/templates/facet"
	"parley.example/parley/templates/location"
	"parley.example/parley/templates/particle"
)

// trial is an anonymous type, and contents to try against it.
type trial struct {
	definition string
	contents   []string
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) repeat(least, most int, part func() string) string {
	var text strings.Builder
	for range least + g.IntN(most-least+1) {
		text.WriteString(part())
	}
	return text.String()
}

func (g generator) literal(base string) string {
	switch zone := g.pick("Z", "Z", "+01:00", "-05:30", ""); base {
	case "decimal":
		return g.pick("", "-", "+") + g.pick("0", "1", "01", "12", "100") + g.pick("", ".0", ".5", ".50", ".125")
	case "int":
		return g.pick("0", "1", "+1", "-1", "007", "12", "99", "100")
	case "unsignedByte":
		return g.pick("0", "1", "007", "12", "255")
	case "double", "float":
		return g.pick("", "-") + g.pick("0", "1", "1.0", "1E1", "10", "2.5e-1", ".25", "INF")
	case "dateTime":
		return g.pick("2031-03-01", "2031-03-03", "2032-02-29") + g.pick("T09:00:00", "T10:00:00", "T10:00:00.5") + zone
	case "date":
		return g.pick("2031-03-01", "2031-03-03", "2032-02-29") + zone
	case "time":
		return g.pick("09:00:00", "10:00:00", "10:00:00.5") + g.pick("Z", "+01:00")
	case "duration":
		return g.pick("", "", "-") + g.pick("PT60M", "PT1H", "P1D", "PT24H", "P27D", "P1M", "P32D", "P1Y", "P12M", "PT0.5S")
	case "hexBinary":
		return g.repeat(0, 3, func() string { return g.pick("0a", "0A", "ff") })
	}
	return g.repeat(0, 4, func() string { return g.pick("a", "a", "b", "é", "1", " ", "\t", "-", "^", "$", "Z", "٣") })
}

func (g generator) pattern(depth int) string {
	return g.repeat(1, 3, func() string {
		atom := g.pick("a", "b", ".", "^", "$", `\d`, `\w`, `\s`, `\S`, `\i`, `\c`, `\-`, "[a-z]", "[^a]", "[a-z-[b]]", `[\d\s]`,
			`\p{Lu}`, `\P{L}`, `\p{IsBasicLatin}`, `[\w-[\d]]`)
		if depth > 0 && g.IntN(5) == 0 {
			return "(" + g.pattern(depth-1) + "|" + g.pattern(depth-1) + ")" + g.pick("", "?")
		}
		return atom + g.pick("", "", "?", "*", "+", "{2}", "{0,2}", "{1,}")
	})
}

func (g generator) simple() trial {
	base := g.pick("decimal", "decimal", "int", "unsignedByte", "double", "float", "dateTime", "date", "time", "duration",
		"hexBinary", "string", "string", "string", "string", "token", "normalizedString")
	one := func(name, value string) string {
		return fmt.Sprintf(`<xs:%s value="%s"/>`, name, strings.ReplaceAll(html.EscapeString(value), "\t", "&#9;"))
	}
	options := []string{g.repeat(1, 3, func() string { return one("enumeration", g.literal(base)) })}
	lengths := one(g.pick("length", "minLength", "maxLength"), strconv.Itoa(g.IntN(4)))
	switch base {
	case "hexBinary":
		options = append(options, lengths)
	case "string", "token", "normalizedString":
		patterns := g.repeat(1, 2, func() string { return one("pattern", g.pattern(1)) })
		options = append(options, lengths, patterns, patterns, lengths+one("whiteSpace", "collapse"))
	case "decimal":
		options = append(options, one("totalDigits", strconv.Itoa(1+g.IntN(4))), one("fractionDigits", strconv.Itoa(g.IntN(3))))
		fallthrough
	default:
		if base != "unsignedByte" { // whose own bounds leave no room beyond 0 and 255
			options = append(options, one(g.pick("minInclusive", "minExclusive"), g.literal(base)), one(g.pick("maxInclusive", "maxExclusive"), g.literal(base)))
		}
	}
	t := trial{definition: fmt.Sprintf(`<xs:simpleType><xs:restriction base="xs:%s">%s</xs:restriction></xs:simpleType>`, base, g.pick(options...))}
	for range 6 {
		t.contents = append(t.contents, g.literal(base))
	}
	t.contents = append(t.contents, " "+g.literal(base)+" ", g.literal(g.pick("string", "decimal", "date")))
	return t
}

// complex uses each name once, so that the model is one that the oracles take.
func (g generator) complex() trial {
	names := []string{"a", "b", "c", "d"}
	occurs := func() string {
		return g.pick("", "", ` minOccurs="0"`, ` maxOccurs="2"`, ` minOccurs="0" maxOccurs="unbounded"`, ` minOccurs="2" maxOccurs="3"`)
	}
	var group func(depth int) string
	group = func(depth int) string {
		kind := g.pick("sequence", "choice")
		return "<xs:" + kind + occurs() + ">" + g.repeat(1, 2, func() string {
			if len(names) == 0 {
				return ""
			}
			if depth > 0 && g.IntN(3) == 0 {
				return group(depth - 1)
			}
			name := names[0]
			names = names[1:]
			return `<xs:element name="` + name + `"` + occurs() + "/>"
		}) + "</xs:" + kind + ">"
	}
	model := group(1)
	if g.IntN(5) == 0 {
		model = `<xs:all><xs:element name="a"/><xs:element name="b"` + g.pick("", ` minOccurs="0"`) + `/></xs:all>`
	}
	t := trial{definition: "<xs:complexType>" + model + "</xs:complexType>"}
	for range 8 {
		t.contents = append(t.contents, g.repeat(0, 4, func() string { return g.pick("<a/>", "<a/>", "<a/>", "<b/>", "<b/>", "<c/>") }))
	}
	return t
}

const xmlschema = `
import sys, xmlschema, xml.etree.ElementTree as tree
schema = xmlschema.XMLSchema(sys.argv[1])
for line, e in enumerate(tree.parse(sys.argv[2]).getroot(), 2):
    if not schema.elements[e.tag].is_valid(e):
        print("cases.xml:%d:" % line)
`

// refusals runs an oracle, and returns the lines that it refuses.
func refusals(t *testing.T, program string, args ...string) map[int]bool {
	t.Helper()
	out, _ := exec.CommandContext(t.Context(), program, args...).CombinedOutput() // xmllint fails for invalid cases
	lines := map[int]bool{}
	for _, found := range regexp.MustCompile(`cases\.xml:(\d+):`).FindAllSubmatch(out, -1) {
		line, _ := strconv.Atoi(string(found[1]))
		lines[line] = true
	}
	if len(lines) == 0 || strings.Contains(string(out), "Traceback") {
		t.Fatalf("%s gave no verdicts:\n%.2000s", program, out)
	}
	return lines
}

func passes(t *testing.T, definition, content string) bool {
	t.Helper()
	root, err := xmltree.Read(fmt.Appendf(nil, `<r xmlns:xs=%q><c>%s</c><e>%s</e></r>`, agreement.XS.URI, definition, content))
	if err != nil {
		t.Fatal(err)
	}
	constraint, e := root.SelectElement("c"), root.SelectElement("e")
	if complexType := agreement.XS.Find(constraint, "complexType"); complexType != nil {
		model, err := particle.Compile(complexType)
		if err != nil {
			t.Fatalf("%s: %v", definition, err)
		}
		return len(model.Check(e, new(location.Budget(1e6)))) == 0
	}
	r, err := facet.Compile(constraint)
	if err != nil {
		t.Fatalf("%s: %v", definition, err)
	}
	return len(r.Check(xmltree.RawText(e), "")) == 0
}

func TestVerdictsAgreeWithTheOracles(t *testing.T) {
	const python = "/usr/bin/python3"
	xmllint := testenv.Program(t, "xmllint")
	if err := exec.CommandContext(t.Context(), python, "-c", "import xmlschema").Run(); err != nil {
		testenv.Lacking(t, "python3-xmlschema: %v", err)
	}
	g := generator{rand.New(rand.NewPCG(3, 1))}
	var trials []trial
	var declarations, cases strings.Builder
	for i := range 600 {
		next := g.simple()
		if i%6 == 0 {
			next = g.complex()
		}
		trials = append(trials, next)
		fmt.Fprintf(&declarations, "<xs:element name=\"e%d\">%s</xs:element>\n", i, next.definition)
		for _, content := range next.contents {
			fmt.Fprintf(&cases, "<e%d>%s</e%[1]d>\n", i, content)
		}
	}
	dir := t.TempDir()
	schema := testenv.Write(t, dir, "types.xsd", fmt.Sprintf(`<xs:schema xmlns:xs=%q>%s<xs:element name="cases"><xs:complexType>
		<xs:sequence><xs:any maxOccurs="unbounded"/></xs:sequence></xs:complexType></xs:element></xs:schema>`, agreement.XS.URI, &declarations))
	document := testenv.Write(t, dir, "cases.xml", "<cases>\n"+cases.String()+"</cases>")
	first, second := refusals(t, xmllint, "--nonet", "--noout", "--schema", schema, document), refusals(t, python, "-c", xmlschema, schema, document)

	line, valid, invalid, disputed := 1, 0, 0, 0
	for _, next := range trials {
		for _, content := range next.contents {
			line++
			switch got := passes(t, next.definition, content); {
			case first[line] != second[line]:
				disputed++
			case got == first[line]:
				t.Errorf("%q against %s: we say %v, and both oracles %v", content, next.definition, got, !got)
			case got:
				valid++
			default:
				invalid++
			}
		}
	}
	t.Logf("of %d cases, all three pass %d and refuse %d; the oracles differ on %d", line-1, valid, invalid, disputed)
	if valid < line/10 || invalid < line/10 || disputed > line/20 {
		t.Error("the cases are too one-sided, or too disputed, to show anything")
	}
}
