package scenario

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/slottable"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected output")

func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scenarios", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				want := string(testenv.Read(t, file))
				w := newWorld(t)
				got := w.play(want)
				w.forgetAll()
				if *update {
					testenv.Write(t, ".", file, got)
				} else if diff := gocmp.Diff(want, got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		})
	}
}

// play runs a scenario, and returns it with the output that it really gave.
func (w *world) play(script string) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		command, isCommand := strings.CutPrefix(line, "> ")
		if isCommand || line == "\n" || line[0] == '#' {
			out.WriteString(line)
		}
		if isCommand {
			out.WriteString(w.run(command))
			if err := w.audit(); err != nil {
				w.t.Fatalf("after %s%v", line, err)
			}
		}
	}
	return out.String()
}

var clockTime = regexp.MustCompile(`@(\d\d:\d\d)(:\d\d)?`)

// expand fills in a command's names and times.
func (w *world) expand(command string) string {
	return clockTime.ReplaceAllStringFunc(w.names.expand(command), func(clock string) string {
		return "2031-03-03T" + (clock[1:] + ":00")[:8] + "Z"
	})
}

func (w *world) run(command string) string {
	command = w.expand(command)
	args := strings.Fields(command)
	switch args[0] {
	case "site": // site NAME builtin|batch [KEY=VALUE ...]
		w.addSite(args[1], args[2], args[3:])
	case "start": // start, after kill -9 if it is running
		w.kill()
		w.start()
	case "kill":
		w.kill()
	case "store", "clock", "fuse", "boot", "takeover":
		w.endanger(args[0], args[1:])
	case "backup":
		w.backup = testenv.Read(w.t, w.path)
	case "restore":
		w.kill()
		if err := os.WriteFile(w.path, w.backup, 0o600); err != nil {
			w.t.Fatal(err)
		}
	case "wait": // wait 30s
		time.Sleep(must(time.ParseDuration(args[1]))(w.t))
	case "until": // until @10:00
		time.Sleep(time.Until(w.time(args[1])))
	case "inbox": // inbox up|down
		return w.names.shorten(w.inbox.control(args[1]))
	case "files": // gives the service a folder for files, from its next start
		w.files.Folder = w.t.TempDir()
	case "runs": // runs SITE ACTION
		site := w.sites[slices.IndexFunc(w.sites, func(s sites.Spec) bool { return s.Name == args[1] })]
		e, _ := site.Executor.(*executor)
		return e.control(args[2])
	case "events": // events CLIENT QUERY
		return w.names.shorten(w.events(args[1], args[2]))
	case "now":
		return time.Now().UTC().Format(time.TimeOnly) + "\n"
	case "at": // at SITE ACTION ...
		return w.atSite(w.batch[args[1]], args[2], args[3:])
	case "together": // together 50 REQUEST
		return w.together(must(strconv.Atoi(args[1]))(w.t), strings.Join(args[2:], " "))
	default: // [NAME =] CLIENT METHOD TARGET [Header:value ...] [BODY]
		return w.request(command)
	}
	return ""
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (w *world) time(text string) time.Time { return must(time.Parse(time.RFC3339, text))(w.t) }

func (w *world) addSite(name, kind string, settings []string) {
	text := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		text[key] = value
	}
	number := func(key, otherwise string) int64 {
		return must(strconv.ParseInt(cmp.Or(text[key], otherwise), 10, 64))(w.t)
	}
	site := sites.Spec{Name: name, Kind: kind, Speed: must(strconv.ParseFloat(cmp.Or(text["speed"], "1"), 64))(w.t)}
	if price := text["price"]; price != "" {
		site.Owner, site.Prices = "bob", billing.Prices{api.Cores: must(billing.ParsePrice(price))(w.t)}
	}
	seconds := func(key string) int64 { return int64(must(time.ParseDuration(cmp.Or(text[key], "0")))(w.t).Seconds()) }
	site.Policy = adapters.Policy{
		MaxCoresAtOnce: number("max_cores_at_once", "0"), MaxReservations: number("max_reservations", "0"), MaxOpenHolds: number("max_open_holds", "0"),
		CoreHoursPerWeek: number("core_hours_per_week", "0"), ApprovalAbove: number("approval_above", "0"),
		MaxDuration: seconds("max_duration"), MinNotice: seconds("min_notice"), Horizon: seconds("horizon"),
	}
	if from, to, ok := strings.Cut(text["blackout"], "/"); ok {
		site.Policy.Blackouts = []slottable.Span{{Start: w.time(from).Unix(), End: w.time(to).Unix()}}
	}
	if owner := text["private"]; owner != "" {
		site.Owner, site.Clients = owner, []string{owner}
	}
	site.Eviction = seconds("eviction")
	if text["shares"] != "" {
		must(fmt.Sscanf(text["shares"], "%d/%d", &site.Shares.System, &site.Shares.Minimum))(w.t)
	}
	site.Executor, site.Users = &executor{runs: map[string]*pretence{}}, map[string]adapters.User{"alice": {Name: "alice"}, "bob": {Name: "bob"}}
	if kind == "builtin" {
		site.Adapter = must(builtin.New(adapters.Pool{Nodes: number("nodes", "1"), CoresPerNode: number("cores", "1")}))(w.t)
	} else {
		w.batch[name] = &batchSite{Fake: sitetest.NewFake(int(number("nodes", "1")), number("cores", "1"))}
		site.Adapter = w.batch[name].Fake
	}
	w.sites = append(w.sites, site)
}

func (w *world) atSite(site *batchSite, action string, args []string) string {
	switch action {
	case "list":
		var lines []string
		for _, r := range site.Book() {
			lines = append(lines, fmt.Sprintf("%s %s %s\n", clockSpan(time.Unix(r.Start, 0), time.Unix(r.End, 0)), strings.Join(r.Hosts, ","), r.Name))
		}
		slices.Sort(lines)
		return cmp.Or(w.names.shorten(strings.Join(lines, "")), "nothing\n")
	case "fail", "fail-once": // fail CALL FAULT; fail
		site.mu.Lock()
		defer site.mu.Unlock()
		site.faults, site.once = map[string]string{}, action == "fail-once"
		if len(args) > 0 {
			site.faults[args[0]] = args[1]
		}
	case "cut", "mend":
		site.SetReachable(action == "mend")
	case "crash":
		site.Crash()
	default:
		site.Administer(func(s *adapters.Survey) { w.administer(s, action, args) })
	}
	return ""
}

func (w *world) administer(s *adapters.Survey, action string, args []string) {
	switch action {
	case "reserve": // reserve FROM TO HOST ...
		span := slottable.Span{Start: w.time(args[0]).Unix(), End: w.time(args[1]).Unix()}
		s.Reservations = append(s.Reservations, adapters.Reservation{Name: "theirs", Claim: adapters.Claim{Span: span, Hosts: args[2:]}})
	case "delete": // delete NAME
		s.Reservations = slices.DeleteFunc(s.Reservations, func(r adapters.Reservation) bool { return r.Name == args[0] })
	case "shorten": // shorten NAME END
		s.Reservations[slices.IndexFunc(s.Reservations, func(r adapters.Reservation) bool { return r.Name == args[0] })].End = w.time(args[1]).Unix()
	case "down", "up": // down HOST
		s.Nodes[slices.IndexFunc(s.Nodes, func(n adapters.Node) bool { return n.Name == args[0] })].Down = action == "down"
	case "job": // job RESERVATION LENGTH; job
		s.Running = nil
		if len(args) > 0 {
			s.Running = []adapters.Job{{Reservation: args[0], Seconds: int64(must(time.ParseDuration(args[1]))(w.t).Seconds())}}
		}
	case "busy": // busy LENGTH HOST ... runs somebody else's job
		seconds := int64(must(time.ParseDuration(args[0]))(w.t).Seconds())
		s.Running = append(s.Running, adapters.Job{Nodes: int64(len(args[1:])), Cores: int64(len(args[1:])), Seconds: seconds, Hosts: args[1:]})
	case "queue": // queue NODES LENGTH
		nodes := must(strconv.ParseInt(args[0], 10, 64))(w.t)
		s.Queued = append(s.Queued, adapters.Job{Submitted: time.Now().Unix(), Nodes: nodes, Cores: nodes, Seconds: int64(must(time.ParseDuration(args[1]))(w.t).Seconds())})
	default:
		w.t.Fatalf("there is no action %q", action)
	}
}

var requestLine = regexp.MustCompile(`(?s)^(?:(\w+) = )?(\w+) ([A-Z]+) (\S+)((?: [A-Z][\w-]+:\S+)*) ?(.*)$`)

func (w *world) request(command string) string {
	parts := requestLine.FindStringSubmatch(strings.TrimSpace(command))
	if parts == nil {
		w.t.Errorf("cannot read the command %q", command)
		return ""
	}
	return w.names.render(parts[1], w.send(parts[2], parts[3], parts[4], expandXML(parts[6]), strings.Fields(parts[5])...))
}

// events lists the events so far that a query of the stream selects.
func (w *world) events(client, query string) string {
	ctx, hangUp := context.WithTimeout(w.t.Context(), time.Nanosecond)
	defer hangUp()
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/events?"+query, nil)
	request.Header.Set("Authorization", "Bearer "+client)
	response := httptest.NewRecorder()
	w.life.ServeHTTP(response, request)
	if response.Code != http.StatusOK {
		return response.Body.String()
	}
	var list strings.Builder
	for line := range strings.Lines(response.Body.String()) {
		var event api.Event
		if data, found := strings.CutPrefix(line, "data: "); found && json.Unmarshal([]byte(data), &event) == nil {
			fmt.Fprintln(&list, event.Time.Format(time.RFC3339), event.Type, event.Detail)
		}
	}
	return list.String()
}

// shorthand abbreviates XML in a request's body.
var shorthand = []struct {
	form *regexp.Regexp
	full string
}{
	{regexp.MustCompile(`^standby\((\w+) (\d+) (\w+) (\w+) (\S+) (\S+)\)$`), `<AgreementOffer NAMESPACES><Context><TemplateId>application/$1</TemplateId></Context><Terms><All>
		<ServiceDescriptionTerm Name="s" ServiceName="s"><p:Standby quality="$2" redundancy="$3"/></ServiceDescriptionTerm><GuaranteeTerm Name="response">
		<ServiceLevelObjective><CustomServiceLevel><p:Within bound="$4"/><p:Window notBefore="$5" deadline="$6"/></CustomServiceLevel></ServiceLevelObjective>
		</GuaranteeTerm></All></Terms></AgreementOffer>`},
	{regexp.MustCompile(`^offer\((.*)\)$`), `<AgreementOffer NAMESPACES><Terms><All>$1</All></Terms></AgreementOffer>`},
	{regexp.MustCompile(`job\((\w+) (\w+) (\d+)c (\d+)s\)`), `job($1 $1 $2 <j:Exact>$3</j:Exact> ${4}s)`},
	{regexp.MustCompile(`job\((\w+) (\w+) (\w+) (\d+)c (\d+)s\)`), `job($1 $2 $3 <j:Exact>$4</j:Exact> ${5}s)`},
	{regexp.MustCompile(`job\((\w+) (\w+) (\w+) (<.*?>) (\d+)s\)`), `<ServiceDescriptionTerm Name="$1" ServiceName="$2"><j:JobDefinition><j:JobDescription><j:Resources>
		<j:CandidateHosts><j:HostName>$3</j:HostName></j:CandidateHosts><j:TotalCPUCount>$4</j:TotalCPUCount>
		<p:Runtime seconds="$5"/></j:Resources></j:JobDescription></j:JobDefinition></ServiceDescriptionTerm>`},
	{regexp.MustCompile(`prefer\((\w+) (\S+)\)`), `<GuaranteeTerm Name="prefer-$1"><ServiceLevelObjective><CustomServiceLevel/></ServiceLevelObjective>
		<BusinessValueList><Preference><ServiceTermReference>$1</ServiceTermReference><Utility>$2</Utility></Preference></BusinessValueList></GuaranteeTerm>`},
	{regexp.MustCompile(`penalty\((\S+) (\S+) (\S+)\)`), `<GuaranteeTerm Name="in-$3"><ServiceLevelObjective><CustomServiceLevel><p:Window deadline="$1"/></CustomServiceLevel>
		</ServiceLevelObjective><BusinessValueList><Penalty><AssessmentInterval><Count>1</Count></AssessmentInterval><ValueUnit>$3</ValueUnit>
		<ValueExpression>$2</ValueExpression></Penalty></BusinessValueList></GuaranteeTerm>`},
	{regexp.MustCompile(`NAMESPACES`), fmt.Sprintf(`xmlns=%q xmlns:w=%[1]q xmlns:j=%q xmlns:p=%q xmlns:n=%q xmlns:xs=%q`,
		agreement.WSAG.URI, agreement.JSDL.URI, agreement.Parley.URI, agreement.Neg.URI, agreement.XS.URI)},
}

func expandXML(body string) string {
	for _, s := range shorthand {
		body = s.form.ReplaceAllString(body, s.full)
	}
	return body
}

// together sends a request many times at once, and counts the answers.
func (w *world) together(n int, command string) string {
	answers := make([]string, n)
	var group sync.WaitGroup
	for i := range answers {
		group.Go(func() { answers[i] = w.request(command) })
	}
	group.Wait()
	counts := map[string]int{}
	for _, answer := range answers {
		counts[answer]++
	}
	var out strings.Builder
	for _, answer := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&out, "%d times: %s", counts[answer], answer)
	}
	return out.String()
}
