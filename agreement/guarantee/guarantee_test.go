package guarantee_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/guarantee"
)

func compile(t *testing.T, condition, objective, values string) (*guarantee.Set, error) {
	t.Helper()
	offer, err := agreement.Parse(fmt.Appendf(nil, `<AgreementOffer xmlns=%q xmlns:sla="http://sla.atos.eu"><Terms><All>
		<ServiceProperties Name="p" ServiceName="s"><VariableSet>
			<Variable Name="x" Metric="xs:double"><Location>qos:x</Location></Variable>
			<Variable Name="n" Metric="integer"><Location>n</Location></Variable>
			<Variable Name="up" Metric="boolean"><Location>up</Location></Variable>
			<Variable Name="mode" Metric="string"><Location>mode</Location></Variable>
			<Variable Name="missing"><Location>missing</Location></Variable>
		</VariableSet></ServiceProperties>
		<GuaranteeTerm Name="g"><QualifyingCondition><![CDATA[%s]]></QualifyingCondition>
			<ServiceLevelObjective><CustomServiceLevel><![CDATA[%s]]></CustomServiceLevel></ServiceLevelObjective>
			<BusinessValueList>%s</BusinessValueList></GuaranteeTerm></All></Terms></AgreementOffer>`, agreement.WSAG.URI, condition, objective, values))
	if err != nil {
		t.Fatal(err)
	}
	return guarantee.Compile(offer)
}

func TestObjectives(t *testing.T) {
	for _, c := range [][3]string{
		{"", "x lt 3 and n ge 7", "Fulfilled"},
		{"", "x GT 3 OR NOT up", "Violated"},
		{"", "n mod 2 eq 1 && n div 2 = 3.5", "Fulfilled"},
		{"", "mode eq 'a eq b' and n in [1, 7]", "Fulfilled"},
		{"", "9223372036854775807 + 1 > x", "Fulfilled"},
		{"", "up or missing > 0", "NotDetermined"},
		{"n > 7", "x > 3", "NotDetermined"},
		{"up", "x > 3", "Violated"},
		{"", `{"constraint": "x BETWEEN (0, 2.5)"}`, "Fulfilled"},
		{"", `{"constraint": "n IN (1,2)"}`, "Violated"},
		{"", `{"constraint": "x NOT_EXISTS", "qos": "METRIC LE 2"}`, "Violated"},
		{"", `{"constraint": "alarm NOT_EXISTS"}`, "NotDetermined"},
		{"", "x <", "does not compile"},
		{"", "x + 1", "does not compile"},
		{"", "mode > 1", "does not compile"},
		{"y > 1", "up", `no variable "y"`},
		{"", "all(1..9, # > 0)", "operators only"},
		{"", `{"constraint": "y LT 1"}`, `no variable "y"`},
		{"", `{"constraint": "x BETWEEN 1"}`, "cannot take 1"},
		{"", `{"constraint": "x LT qos:x"}`, "not a number"},
	} {
		set, err := compile(t, c[0], c[1], "")
		got := fmt.Sprint(err)
		if err == nil {
			values := guarantee.Values{}
			for name, raw := range map[string]string{"x": "2.5", "n": "7", "up": "true", "mode": `"a eq b"`} {
				values[set.Pushed[name]], err = set.Pushed[name].Read([]byte(raw))
				if err != nil {
					t.Fatal(err)
				}
			}
			got = string(set.Terms[0].Judge(values))
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestValuesOfTheWrongTypeAreRefused(t *testing.T) {
	set, _ := compile(t, "", "up", "")
	for _, c := range [][2]string{{"x", `"1"`}, {"x", "null"}, {"x", "1e999"}, {"n", "1.5"}, {"up", "1"}, {"mode", "1"}} {
		if _, err := set.Pushed[c[0]].Read([]byte(c[1])); err == nil {
			t.Errorf("%s took %s", c[0], c[1])
		}
	}
}

func TestEachIntervalIsAssessedOnce(t *testing.T) {
	both := func(interval string) string {
		return fmt.Sprintf("<Penalty>%s</Penalty><Reward>%[1]s</Reward>", "<AssessmentInterval>"+interval+"</AssessmentInterval><ValueExpression>1</ValueExpression>")
	}
	// One character is one day: x is a violation, o is none, and a space has no data.
	for _, c := range [][3]string{
		{both("<Count>3</Count>"), "oxxoooxo", ".p...rp."},
		{both("<TimeInterval>P2D</TimeInterval>"), "xxo   oxo", "p...r..p."},
		{both("<TimeInterval>P1M</TimeInterval>"), "x" + strings.Repeat(" ", 26) + "xxx", "p" + strings.Repeat(".", 27) + "p."},
		{`<CustomBusinessValue count="2" duration="P2D"><sla:Penalty expression="sms"/></CustomBusinessValue>`, "x  xxx x", "....p..p"},
	} {
		set, err := compile(t, "", "up", c[0])
		if err != nil {
			t.Fatal(err)
		}
		began, got := time.Date(2031, 1, 31, 0, 0, 0, 0, time.UTC), ""
		account := set.Terms[0].Open(nil, began)
		for day, mark := range c[1] {
			account = set.Terms[0].Open(account.Tally, began)
			at := began.AddDate(0, 0, day)
			due := account.Close(at, false)
			if mark != ' ' {
				due = append(due, account.Observe(at, mark == 'x')...)
			}
			for _, a := range due {
				got += string(a.Kind[0])
			}
			if len(due) == 0 {
				got += "."
			}
		}
		if got != c[2] {
			t.Errorf("%s\n%q gave\n%q", c[0], c[1], got)
		}
	}
}

func TestAPolicyToleratesLoneBreaches(t *testing.T) {
	set, err := compile(t, "", `{"constraint": "x LT 1", "policies": [{"count": 2, "interval": 60}]}`, "")
	if err != nil {
		t.Fatal(err)
	}
	account := set.Terms[0].Open(nil, time.Unix(0, 0))
	for _, second := range []int64{0, 100, 130, 140} {
		if got := account.Breach(time.Unix(second, 0)); got != (second == 130) {
			t.Errorf("at %d s: %v", second, got)
		}
	}
}
