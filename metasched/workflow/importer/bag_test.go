package importer

import (
	"strings"
	"testing"
)

func TestTablesAsSpreadsheetsSaveThem(t *testing.T) {
	const clean = "name,rate,runtime\n\"a, b\",0.5,90\nc,1250.25,\n"
	for kind, text := range map[string]string{
		"clean":          clean,
		"European":       "\ufeffname;rate;runtime\r\na, b;0,5;1m30s\r\n;;\r\nc;1250,25;\r\n",
		"titled":         "Sweep of March, final;;;\n\nname;rate;runtime;\na, b;0,5;90;\nc;1250,25;;\n",
		"hinted":         "sep=;\nname;rate;runtime\na, b;0,5;0:01:30\nc;1250,25;\n",
		"tabs":           "name\trate\truntime\ra, b\t0.5\t90\rc\t1250.25\t\r",
		"quoted commas":  "My runs\nname, rate, runtime\n\"a, b\", \"0,5\", 90\nc,\"1250,25\"\n\n",
		"indented table": ",,,\n,name,rate,runtime\n,\"a, b\",0.5,90\n,c,1250.25,\n",
	} {
		if got, err := cleanTable([]byte(text)); got != clean || err != nil {
			t.Errorf("%s: got %q, %v", kind, got, err)
		}
	}
	if got, err := cleanTable([]byte("rate\r\n0,5\r\n2\r\n")); got != "rate\n0.5\n2\n" || err != nil {
		t.Errorf("one column with decimal commas: got %q, %v", got, err)
	}
	for text, cause := range map[string]string{
		"n\n\"1,250\"\n":      "separator of thousands",
		"a;n\nx;1.250\ny;2,5": "separator of thousands",
		"1,2\n3,4\n":          "is not a name",
		"a,b\nx,1\nTotal,1\n": "seems to be a total",
		"a,b\n":               "at least one row",
		"a,b\n\xe9,1\n":       "UTF-8",
		"a,runtime\nx,soon\n": "row 1",
		"a,b\n\"x,1\ny,2\n":   "line 2",
	} {
		if _, err := cleanTable([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}
