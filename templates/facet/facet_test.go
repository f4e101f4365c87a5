package facet_test

import (
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/agreement"
	"parley.example/parley/templates/facet"
)

func pattern(source string) (*facet.Restriction, error) {
	e := agreement.XS.New("restriction")
	agreement.XS.Add(e, "pattern").CreateAttr("value", source)
	return facet.Compile(e)
}

func TestWhatTheGeneratorDoesNotReach(t *testing.T) {
	list := `<xs:simpleType><xs:list itemType="xs:int"/></xs:simpleType><xs:maxLength value="2"/>`
	union := `<xs:simpleType><xs:union memberTypes="xs:date xs:boolean"/></xs:simpleType>`
	month := `<xs:maxInclusive value="P1M"/>`
	for _, c := range []struct {
		constraint, text string
		want             bool
	}{
		{list, " 10  20 ", true}, {list, "1 2 3", false}, {list, "1 x", false},
		{union, "true", true}, {union, "2031-03-03", true}, {union, "2", false},
		{month, "P27D", true}, {month, "P30D", false}, // some months are shorter
		{`<xs:pattern value="a{1200,2500}"/>`, strings.Repeat("a", 2500), true},
		{`<xs:pattern value="a{1200,2500}"/>`, strings.Repeat("a", 2501), false},
		{`<xs:pattern value="a{1200,}"/>`, strings.Repeat("a", 1199), false},
		{`<xs:enumeration value=" en "/>`, "\n en", true},
		{`<xs:whiteSpace value="replace"/><xs:pattern value="a b"/>`, "a\tb", true},
	} {
		if got := passes(t, c.constraint, c.text); got != c.want {
			t.Errorf("%.20q against %s: got %v", c.text, c.constraint, got)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{`[a-z-[aeiou]]+`, `(\i\c*|\p{Lu}{2,})?`, `[^\w-]`, `a{2`, `[z-a]`, `\p{`, `[\q-a]`, `((a{999}){999}){999}`} {
		f.Add(seed, "abc")
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		r, err := pattern(source)
		if err != nil {
			return
		}
		if twice, err := pattern("(" + source + ")|" + source); err == nil && len(twice.Check(text, "")) != len(r.Check(text, "")) {
			t.Errorf("%q means something else as its own alternative, on %q", source, text)
		}
	})
}

func ExampleRestriction_Check() {
	if consonants, err := pattern("[a-z-[aeiou]]+"); err == nil {
		fmt.Println(consonants.Check("xyz", ""), consonants.Check("abc", ""))
	}
	// Output: [] [pattern [a-z-[aeiou]]+]
}
