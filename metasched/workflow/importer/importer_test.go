package importer_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/metasched/workflow/importer"
)

func read(data []byte, query string) (*workflow.Workflow, *agreement.Document, error) {
	values, _ := url.ParseQuery(query)
	options, err := importer.ParseOptions(values)
	if err != nil {
		return nil, nil, err
	}
	offer, err := importer.Import(data, options)
	if err != nil {
		return nil, nil, err
	}
	w, err := workflow.Read(offer, workflow.Selection{})
	return w, offer, err
}

func mustRead(t *testing.T, data []byte, query string) (*workflow.Workflow, *agreement.Document) {
	t.Helper()
	w, offer, err := read(data, query)
	if err != nil {
		t.Fatal(err)
	}
	return w, offer
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestPublishedWorkflowsMatchTheirStatistics(t *testing.T) {
	var offers [][]byte
	for line := range strings.Lines(string(testenv.Read(t, testenv.Shared(t, "workloads/reference/workflow-stats.tsv")))) {
		f := strings.Fields(line)
		if f[0] == "file" {
			continue
		}
		w, offer := mustRead(t, testenv.Read(t, testenv.Shared(t, "workloads/"+f[0])), "default_runtime=1")
		edges, seconds := 0, 0.0
		for _, task := range w.Tasks {
			edges, seconds = edges+len(task.After), seconds+float64(task.Runtimes[0].Seconds)
		}
		total, _ := strconv.ParseFloat(f[3], 64)
		if fmt.Sprint(len(w.Tasks), edges) != f[1]+" "+f[2] || seconds < total || seconds > total+1.1*float64(len(w.Tasks)) {
			t.Errorf("%s: %d tasks, %d edges and %v s; want %v", f[0], len(w.Tasks), edges, seconds, f[1:4])
		}
		offers = append(offers, offer.XML())
	}
	if err := testenv.Validate(t, offers...); err != nil {
		t.Error(err)
	}
}

func TestEveryVersionOfOneTraceIsTheSameWorkflow(t *testing.T) {
	files := testenv.SharedFiles(t, "workloads/wfformat/*/srasearch*")
	want, _ := mustRead(t, testenv.Read(t, files[0]), "")
	for _, file := range files[1:] {
		got, _ := mustRead(t, testenv.Read(t, file), "")
		if diff := cmp.Diff(want.Tasks, got.Tasks); diff != "" {
			t.Errorf("%s: %s", file, diff)
		}
	}
}

func TestTheJSONRequestIsItsXMLTwin(t *testing.T) {
	fromXML, _ := mustRead(t, testenv.Read(t, testenv.Shared(t, "design/examples/workflow.xml")), "")
	fromJSON, _ := mustRead(t, testenv.Read(t, testenv.Shared(t, "design/examples/workflow.json")), "")
	if diff := cmp.Diff(fromXML.Tasks, fromJSON.Tasks) + cmp.Diff(fromXML.Groups, fromJSON.Groups); diff != "" {
		t.Error(diff)
	}
}

const (
	jsdl = `<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription>%s</JobDescription></JobDefinition>`
	dax  = `<adag name="d"><job id="a" runtime="%s"><uses file="f" link="output" size="%s"/></job>
		<job id="b"><profile namespace="pegasus" key="runtime">7</profile><profile namespace="pegasus" key="cores">4</profile>
		<uses file="f" link="input"/></job><child ref="b"><parent ref="a"/><parent ref="a"/></child></adag>`
)

func TestWhatIsRead(t *testing.T) {
	for _, c := range []struct{ file, query, want, note string }{
		{"", "nodes=2&for=1h30m&site=a,b", "block {2 0 0 0 0 false [] [] 0} [a b] 5400 [] []", ""},
		{"\ufeff{\"tasks\": [{\"cores\": \" 4.0\", \"seconds\": \"1:00:00\", \"memory\": \"2GiB\"}]}\r\n", "", "task-1 {0 4 0 2147483648 0 false [] [] 0} [] 3600 [] []", ""},
		{zipped(`{"tasks": [{"name": "a", "runtime": 0.2}, {"name": "b", "runtimes": {"x": 5}, "after": ["a", {"task": "a", "gap": "1m"}]}]}`), "",
			"b {0 1 0 0 0 false [] [] 0} [] 0 [{5 x}] [{0 0 0 false} {0 60 0 false}]", ""},
		{`{"tasks": [{"nodes": 9, "cores_per_node": 2, "runtime": 5, "sites": ["a", "b"]}]}`, "cores=3&for=2d&site=b", "task-1 {0 3 0 0 0 false [] [] 0} [b] 172800 [{5 }] []", ""},
		{fmt.Sprintf(dax, "1.5", "99"), "", "b {1 4 4 0 0 false [] [] 0} [] 0 [{7 }] [{0 0 99 false}]", "rounded up"},
		{fmt.Sprintf(dax, "-1", "-99"), "", "b {1 4 4 0 0 false [] [] 0} [] 0 [{7 }] [{0 0 0 false}]", "clamped"},
		{`{"workflow": {"tasks": [{"name": "n", "id": "1"}, {"name": "n", "id": "2", "parents": ["1"], "coreCount": 1.5}]}}`, "default_runtime=90",
			"2 {1 2 2 0 0 false [] [] 0} [] 0 [{90 }] [{0 0 0 false}]", "default runtime of 1m30s: 2"},
		{fmt.Sprintf(jsdl, `<Resources><TotalCPUTime><Exact>80</Exact></TotalCPUTime><TotalCPUCount><Exact>8</Exact></TotalCPUCount></Resources>
			<DataStaging><FileName>x</FileName></DataStaging>`), "", "job {0 8 0 0 0 false [] [] 0} [] 10 [] []", "left out"},
		{fmt.Sprintf(jsdl, `<Application><SPMDApplication xmlns="http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd">
			<NumberOfProcesses>8</NumberOfProcesses><ProcessesPerHost>4</ProcessesPerHost></SPMDApplication></Application>`), "for=60",
			"job {2 8 4 0 0 false [] [] 0} [] 60 [] []", "number of processes"},
	} {
		w, offer := mustRead(t, []byte(c.file), c.query)
		last := w.Tasks[len(w.Tasks)-1]
		d := last.Demand
		size := fmt.Sprintf("{%v %v %v %v %v %v %v %v %v}", d.Nodes, d.Cores, d.CoresPerNode, d.Memory, d.MemoryPerNode, d.Exclusive, d.Resources, d.Prefer, d.Spare)
		if got := fmt.Sprint(last.Name, " ", size, " ", last.Sites, last.Fixed, last.Runtimes, last.After); got != c.want {
			t.Errorf("%.50q:\ngot  %s\nwant %s", c.file, got, c.want)
		}
		if !strings.Contains(strings.Join(offer.Context.Notes, "\n"), c.note) {
			t.Errorf("%.50q: the notes %q do not say %q", c.file, offer.Context.Notes, c.note)
		}
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	tasks := func(list string) string { return `{"tasks": [` + list + `]}` }
	for _, c := range []struct {
		file, query string
		code        agreement.Code
		says        string
	}{
		{"", "", agreement.Malformed, "empty"},
		{"name x", "", agreement.Malformed, "is not XML"},
		{"{\n\"tasks\": [\n}", "", agreement.Malformed, "line 3"},
		{`{"tasks": [], "tasks": []}`, "", agreement.Malformed, "duplicate"},
		{tasks(`{"seconds": 1}`) + "{}", "", agreement.Malformed, "after top-level value"},
		{"{\"name\": \"\xe9\"}", "", agreement.Malformed, "invalid UTF-8"},
		{zipped(tasks(""))[:15], "", agreement.Malformed, "gzip"},
		{"", "for=1h&deadline=x", agreement.Malformed, "deadline: there is no such parameter"},
		{"", "for=1h&by=", agreement.Malformed, "by:"},
		{"", "for=1d-5h", agreement.Malformed, "for:"},
		{"<\x00a\x00", "", agreement.Malformed, "byte order mark"},
		{"", "for=-1h", agreement.Malformed, "for:"},
		{zipped(strings.Repeat(" ", importer.MaxBytes+1)), "", agreement.TooLarge, "32 MiB"},
		{`{"a":` + strings.Repeat("[", 100), "", agreement.TooLarge, "100 levels"},
		{tasks(strings.Repeat("{},", workflow.MaxTasks) + "{}"), "", agreement.TooLarge, "more than 50000 tasks"},
		{tasks(""), "", agreement.Invalid, "no tasks"},
		{tasks(`{"cors": 1}`), "", agreement.UnknownTerm, "tasks/0/cors"},
		{tasks(`{"cores": -1}`), "", agreement.Invalid, "tasks/0/cores: -1 is negative"},
		{tasks(`{"cores": 1e12, "seconds": 1}`), "", agreement.Invalid, "1000000000000 cores"},
		{tasks(`{"cores": 0, "seconds": 1}`), "", agreement.Invalid, "0 cores"},
		{tasks(`{"memory": "6Gb"}`), "", agreement.Invalid, "not a number of bytes"},
		{tasks(`{"sites": "a"}`), "", agreement.Invalid, "tasks/0/sites: it cannot be a string"},
		{tasks(`{"name": "a"}`), "", agreement.NeverFits, `task "a": it has no length`},
		{tasks(`{"name": "a\u001b"}`), "for=1", agreement.Invalid, "printable"},
		{tasks(`{"name": "a"}, {"name": "a"}`), "for=1", agreement.Invalid, "same name"},
		{tasks(`{"name": "a", "after": ["z"]}`), "for=1", agreement.UnknownTask, `no task "z"`},
		{tasks(`{"name": "a", "after": ["a"]}`), "for=1", agreement.Cycle, "itself"},
		{tasks(`{"name": "a", "after": ["b"]}, {"name": "b", "after": ["a"]}`), "for=1", agreement.Cycle, `"a" waits for "b"; "b" waits for "a"`},
		{`{"tasks": [{"name": "a"}, {"name": "b", "after": ["a"]}], "together": [["a", "b"]]}`, "for=1", agreement.Cycle, "starts together"},
		{tasks(`{"sites": ["a"]}`), "for=1&site=b", agreement.NeverFits, "b is not among them"},
		{"", "for=1&by=2031-03-03T10:00:00", agreement.BadWindow, "no time zone"},
		{"", "for=1&by=2031-03-03T10:00:00Z&not_before=2031-03-03T12:00:00+01:00", agreement.BadWindow, "not after notBefore, 2031-03-03T11:00:00Z"},
		{fmt.Sprintf(dax, "NaN", "1"), "", agreement.Invalid, `job "a": runtime`},
		{fmt.Sprintf(dax, "", "1"), "", agreement.NeverFits, "gives it no runtime"},
		{`{"schemaVersion": "2.0", "workflow": {}}`, "", agreement.Invalid, "not 2.0"},
		{fmt.Sprintf(jsdl, `<Resources><TotalDiskSpace/></Resources>`), "for=1", agreement.UnknownTerm, "TotalDiskSpace"},
	} {
		_, _, err := read([]byte(c.file), c.query)
		if agreement.CodeOf(err) != c.code || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.60q %s: got %q, %v; want %q, saying %q", c.file, c.query, agreement.CodeOf(err), err, c.code, c.says)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(fmt.Appendf(nil, dax, "1", "2"))
	f.Add(fmt.Appendf(nil, jsdl, "<Resources><IndividualCPUTime><Exact>3</Exact></IndividualCPUTime></Resources>"))
	f.Add([]byte(`{"tasks": [{"name": "a", "seconds": 1}, {"runtime": 2, "after": ["a"]}], "together": [["a"]]}`))
	f.Add([]byte(`{"workflow": {"jobs": [{"name": "a", "runtime": 1, "children": []}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		w, offer, err := read(data, "")
		if err != nil {
			if agreement.CodeOf(err) == "" {
				t.Errorf("%v is not a Fault", err)
			}
			return
		}
		if again, _, err := read(offer.Source(), ""); err != nil || len(again.Tasks) != len(w.Tasks) {
			t.Errorf("the stored offer does not read back: %v", err)
		}
	})
}

func ExampleImport() {
	offer, err := importer.Import([]byte(`<adag name="tiny"><job id="a" runtime="1.2"/></adag>`), importer.Options{})
	if err == nil {
		fmt.Println(offer.Name, offer.Context.Notes)
	}
	// Output: tiny [runtimes rounded up to whole seconds: 1]
}
