package importer

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/workflow"
)

// sbatchOptions are all the options in sbatch's manual, so that each is read or refused by its name.
var sbatchOptions = newOptionSet("sbatch", `A,account= acctg-freq= a,array= batch= bb= bbf= b,begin= D,chdir= cluster-constraint= M,clusters=
	comment= consolidate-segments C,constraint= container= container-id= contiguous S,core-spec= cores-per-socket= cpu-freq= cpus-per-gpu=
	c,cpus-per-task= deadline= delay-boot= d,dependency= m,distribution= e,error= x,exclude= exclusive? export= export-file= extra=
	B,extra-node-info= get-user-env? gid= gpu-bind= gpu-freq= G,gpus= gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= hint=
	H,hold ignore-pbs i,input= J,job-name= kill-on-invalid-dep= L,licenses= mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu=
	mem-per-gpu= mem-update= mincpus= network= nice? k,no-kill? no-requeue F,nodefile= w,nodelist= N,nodes= n,ntasks= ntasks-per-core=
	ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= oom-kill-step? open-mode= o,output= O,overcommit s,oversubscribe parsable p,partition=
	power= prefer= priority= profile= propagate? q,qos= Q,quiet reboot requeue? reservation= resources= resv-ports? runtime= segment= signal=
	sockets-per-node= spread-job spread-segments stepmgr switches= tasks-per-node= test-only thread-spec= threads-per-core= t,time= time-min=
	tmp= tres-bind= tres-per-task= uid= use-min-nodes v,verbose W,wait wait-all-nodes= wckey= workdir= wrap=`)

// insteadOf says what to do about the options that people most often have to give up.
var insteadOf = map[string]string{
	"dependency":  "list the scripts as tasks of one request, with after",
	"constraint":  "remove it, and choose the nodes with --partition or with parley's --site",
	"clusters":    "remove it, and use parley's --site",
	"reservation": "remove it, since Parley makes the reservation",
}

// setSbatch takes in one #SBATCH directive.
func (j *jobScript) setSbatch(d directive) (err error) {
	if counter := j.shape.counter(d.name); counter != nil {
		*counter, err = parseCount(d.value)
		return err
	}
	switch d.name {
	case "job-name":
		j.Name = d.value
	case "time":
		j.seconds, err = parseSlurmTime(d.value)
	case "nodes":
		err = j.setNodes(d.value)
	case "mem", "mem-per-cpu", "mem-per-gpu":
		err = j.setMemory(d)
	case "gpus", "gpus-per-node", "gpus-per-task", "gres":
		err = j.setGPUs(d)
	case "array":
		j.array, err = parseArray(d.value)
	case "partition":
		j.setPartition(d.value)
	case "begin":
		j.window.NotBefore, err = j.parseMoment(d.value)
	case "deadline":
		j.window.Deadline, err = j.parseMoment(d.value)
	case "signal":
		j.Signal, err = parseSignal(d.value)
	case "export":
		j.export(d.value)
	case "chdir", "workdir":
		j.WorkFolder = d.value
	case "input":
		j.input = d.value
	case "output":
		j.output = d.value
	case "error":
		j.errors = d.value
	case "open-mode":
		j.Append = strings.HasPrefix(strings.ToLower(d.value), "a")
	default:
		err = j.passOn(d)
	}
	return err
}

// passOn deals with the options that Parley itself does not act on.
func (j *jobScript) passOn(d directive) error {
	switch d.name {
	case "ignore-pbs":
		j.ignorePBS = true
		return nil
	case "no-requeue", "parsable", "quiet", "verbose", "get-user-env", "use-min-nodes", "kill-on-invalid-dep":
		return nil // it is so anyway, or concerns only sbatch itself
	case "requeue", "oversubscribe", "time-min", "prefer", "wait":
		j.note("--%s has no effect in a reservation", d.name)
		return nil
	case "exclusive":
		j.shape.exclusive = true
		d.value = ""
	case "overcommit":
		j.shape.overcommit = true
	case "account", "qos":
		j.note("--%s=%s holds only where the site does not give you one itself", d.name, d.value)
	case "hint", "threads-per-core", "ntasks-per-core":
		if d.value == "1" || d.value == "nomultithread" || strings.HasSuffix(d.value, "_bound") {
			j.shape.exclusive = true
			j.note("--%s=%s leaves hardware threads idle, so whole nodes are reserved", d.name, d.value)
		}
	}
	option := strings.TrimSuffix("--"+d.name+"="+d.value, "=")
	if !agreement.PassedOn(option) {
		return unhonoured{insteadOf[d.name]}
	}
	j.Options = append(j.Options, option)
	return nil
}

// unhonoured is the error for a directive that is in order, but that Parley cannot honour.
type unhonoured struct{ advice string }

func (u unhonoured) Error() string {
	if u.advice == "" {
		return "Parley cannot honour it: remove it"
	}
	return "Parley cannot honour it: " + u.advice
}

var nodeRange = regexp.MustCompile(`^(\d+)([kK]?)([-,].+)?$`)

func (j *jobScript) setNodes(text string) (err error) {
	parts := nodeRange.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf("%.40q is not a number of nodes, or a range such as 2-4", text)
	}
	j.shape.nodes, err = parseCount(parts[1])
	if parts[2] != "" {
		j.shape.nodes *= 1024
	}
	if parts[3] != "" && parts[3] != "-"+parts[1] {
		j.note("of --nodes=%s, the fewest are reserved", text)
	}
	return err
}

func (j *jobScript) setPartition(list string) {
	first, _, several := strings.Cut(list, ",")
	j.Partition = first
	if several {
		j.note("of --partition=%s, the first is used", list)
	}
}

var slurmSize = regexp.MustCompile(`(?i)^(\d{1,9})(?:([KMGT])(?:i?B)?)?$`)

func (j *jobScript) setMemory(d directive) error {
	parts := slurmSize.FindStringSubmatch(d.value)
	if parts == nil {
		return fmt.Errorf("%.40q is not a whole number with K, M, G or T", d.value)
	}
	scope := map[string]per{"mem": perNode, "mem-per-cpu": perCore, "mem-per-gpu": perGPU}[d.name]
	if j.shape.memory.amount > 0 && j.shape.memory.per != scope {
		return errors.New("only one of --mem, --mem-per-cpu and --mem-per-gpu may be given")
	}
	var number numbers
	j.shape.memory = share{ceiling(number.mebibytes(parts[1] + parts[2])), scope}
	if j.shape.memory.amount == 0 { // which asks for all that the nodes have
		j.shape.exclusive = true
	}
	return number.err
}

func (j *jobScript) setGPUs(d directive) error {
	scope := map[string]per{"gpus": perJob, "gpus-per-task": perRank}[d.name]
	if d.name == "gres" || d.name == "gpus-per-node" {
		scope = perNode
	}
	var gpus []gpuShare
	for item := range strings.SplitSeq(d.value, ",") {
		if d.name == "gres" {
			kind, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(item, "gres/"), "gres:"), ":")
			if strings.EqualFold(kind, "none") {
				continue
			}
			if kind != "gpu" {
				return unhonoured{fmt.Sprintf("it reserves GPUs, but not %.40q", kind)}
			}
			item = rest
		}
		g, err := parseGPUs(item, scope)
		if err != nil {
			return err
		}
		gpus = append(gpus, g)
	}
	j.shape.setGPUs(scope, gpus)
	return nil
}

// parseGPUs reads [TYPE:]COUNT, or a TYPE for one of them.
func parseGPUs(text string, scope per) (gpuShare, error) {
	model, number, both := strings.Cut(text, ":")
	if !both {
		model, number = "", text
	}
	n, err := strconv.ParseUint(number, 10, 20)
	switch {
	case err == nil:
		return gpuShare{share{int64(n), scope}, model}, nil
	case !both && strings.Trim(text, "0123456789.-") == "" && text != "", both:
		return gpuShare{}, fmt.Errorf("%.40q is not a number of GPUs", number)
	}
	return gpuShare{share{1, scope}, text}, nil
}

var slurmTime = regexp.MustCompile(`^(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?$`)

// parseSlurmTime returns the seconds in a time limit. Like sbatch, it rounds up to whole
// minutes. No limit is zero.
func parseSlurmTime(text string) (int64, error) {
	if text == "-1" || strings.EqualFold(text, "infinite") || strings.EqualFold(text, "unlimited") {
		return 0, nil
	}
	parts := slurmTime.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]", text)
	}
	units := []int64{24 * 3600, 3600, 60, 1}
	if parts[1] == "" && parts[4] == "" {
		units = []int64{0, 60, 1, 0}
	}
	var seconds int64
	for i, part := range parts[1:] {
		n, _ := strconv.ParseInt(part, 10, 64) // one that is left out is zero
		seconds += n * units[i]
	}
	return (seconds + 59) / 60 * 60, nil
}

var (
	signalForm = regexp.MustCompile(`(?i)^(?:([RB]{1,2}):)?(?:SIG)?(\w+)(?:@(\d{1,5}))?$`)
	// linuxSignals has the numbers that a cluster means, on whichever system this runs.
	linuxSignals = map[string]string{"1": "HUP", "2": "INT", "3": "QUIT", "6": "ABRT", "10": "USR1", "12": "USR2", "14": "ALRM", "15": "TERM", "18": "CONT", "23": "URG", "24": "XCPU", "28": "WINCH"}
)

func parseSignal(text string) (*agreement.Signal, error) {
	parts := signalForm.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return nil, fmt.Errorf("%.40q is not [B:]SIGNAL[@SECONDS]", text)
	}
	s := &agreement.Signal{Name: parts[2], Seconds: 60, Shell: strings.Contains(parts[1], "B")}
	if name, numbered := linuxSignals[s.Name]; numbered {
		s.Name = name
	}
	if parts[3] != "" {
		s.Seconds, _ = strconv.ParseInt(parts[3], 10, 64) // it is up to five digits
	}
	if !s.Valid() {
		return nil, unhonoured{"name a signal that a program can catch, such as USR1, up to 65535 s before the end"}
	}
	return s, nil
}

// export reads a list of variables. One without a value takes it from the user's environment.
func (j *jobScript) export(list string) {
	for item := range strings.SplitSeq(list, ",") {
		name, value, given := strings.Cut(item, "=")
		if !given {
			value, given = j.local.variable(name)
		}
		switch keyword := strings.ToUpper(item); {
		case keyword == "NONE" || keyword == "NIL" || item == "":
		case keyword == "ALL":
			j.note("the script gets your login environment at the site, and not the variables that are set here")
		case given:
			j.environment[name] = value
		default:
			j.note("%.40s is to be exported, but is not set", name)
		}
	}
}

// jobArray is the indexes of a job array, and how many of its jobs may run at once.
type jobArray struct {
	indexes []int64
	step    int64
	atOnce  int64 // zero for all
}

var arrayRange = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$`)

func parseArray(text string) (*jobArray, error) {
	ranges, limit, limited := strings.Cut(text, "%")
	a := &jobArray{}
	if limited {
		n, err := strconv.ParseUint(limit, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a number of jobs", limit)
		}
		a.atOnce = int64(n)
	}
	for item := range strings.SplitSeq(strings.Trim(ranges, "[]"), ",") {
		parts := arrayRange.FindStringSubmatch(item)
		if parts == nil {
			return nil, fmt.Errorf("%.40q is not an index, or a range such as 0-15 or 0-15:4", item)
		}
		number := func(part string, otherwise int64) int64 {
			if n, err := strconv.ParseInt(part, 10, 64); err == nil {
				return n
			}
			return otherwise
		}
		first := number(parts[1], 0)
		last := number(parts[2], first)
		a.step = number(parts[3], 1)
		if last < first || a.step == 0 {
			return nil, fmt.Errorf("%.40q does not count upwards", item)
		}
		if int64(len(a.indexes))+(last-first)/a.step >= workflow.MaxTasks {
			return nil, fmt.Errorf("an array may have %d jobs: for more, use a bag of tasks", workflow.MaxTasks)
		}
		for index := first; index <= last; index += a.step {
			a.indexes = append(a.indexes, index)
		}
	}
	a.tidy()
	return a, nil
}

var (
	fromNow      = regexp.MustCompile(`^now(?:\+(\d{1,9})(second|minute|hour|day|week|)s?)?$`)
	unitSeconds  = map[string]float64{"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 24 * 3600, "week": 7 * 24 * 3600}
	namedClocks  = map[string]string{"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
	dateLayouts  = []string{"2006-01-02t15:04:05", "2006-01-02t15:04", "2006-01-02", "01/02/06", "01.02.06", "010206"}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05pm", "3:04pm", "3pm"}
)

// parseMoment reads the time of --begin or --deadline, in the user's zone.
func (j *jobScript) parseMoment(text string) (xsd.DateTime, error) {
	if j.local == nil {
		return xsd.DateTime{}, unhonoured{"it depends on your clock, so book the script with the command line"}
	}
	now := j.local.Now.Truncate(time.Second)
	onDay := func(days int, clock time.Time) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day()+days, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	lower := strings.ToLower(text)
	if clock, named := namedClocks[lower]; named {
		lower = clock
	}
	if parts := fromNow.FindStringSubmatch(lower); parts != nil {
		n, _ := strconv.ParseFloat(parts[1], 64) // none is zero
		return xsd.At(now.Add(time.Duration(math.Min(n*unitSeconds[parts[2]], workflow.MaxSeconds)) * time.Second)), nil
	}
	if days, named := map[string]int{"today": 0, "tomorrow": 1}[lower]; named {
		return xsd.At(onDay(days, time.Time{})), nil
	}
	for _, layout := range dateLayouts {
		if t, err := time.ParseInLocation(layout, lower, now.Location()); err == nil {
			return xsd.At(t), nil
		}
	}
	for _, layout := range clockLayouts {
		clock, err := time.Parse(layout, lower)
		if err == nil && onDay(0, clock).Before(now) {
			return xsd.At(onDay(1, clock)), nil
		}
		if err == nil {
			return xsd.At(onDay(0, clock)), nil
		}
	}
	return xsd.DateTime{}, fmt.Errorf("%.40q is not a time such as 16:00, now+2hours or 2031-03-03T10:00", text)
}
