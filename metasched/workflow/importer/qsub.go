package importer

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// qsubOptions are those of PBS Professional, OpenPBS and Torque together.
var qsubOptions = newOptionSet("qsub", "a= A= b= c= C= d= D= e= f F= h I j= J= k= l= m= M= n N= o= p= P= q= r= R= S= t= T= u= v= V w= W= x X z")

// pbsFiles turns PBS's symbols in the name of an output file into sbatch's.
var pbsFiles = strings.NewReplacer("%", "%%", "^array_index^", "%a", "${PBS_JOBID}", "%j", "$PBS_JOBID", "%j", "${PBS_JOBNAME}", "%x", "$PBS_JOBNAME", "%x")

// setPBS takes in one #PBS directive.
func (j *jobScript) setPBS(d directive) (err error) {
	if same, ok := map[string]string{
		"N": "job-name",
		"A": "account",
		"M": "mail-user",
		"J": "array",
		"t": "array",
		"d": "chdir",
		"w": "chdir",
		"v": "export",
	}[d.name]; ok {
		return j.setSbatch(directive{name: same, value: d.value})
	}
	switch d.name {
	case "l":
		err = j.setResources(d.value)
	case "q":
		j.Partition, _, _ = strings.Cut(d.value, "@")
	case "o":
		j.output = pbsFile(d.value, "o")
	case "e":
		j.errors = pbsFile(d.value, "e")
	case "j":
		j.join = d.value
	case "m":
		j.setMail(d.value)
	case "n":
		err = j.passOn(directive{name: "exclusive"})
	case "S":
		j.shell, _, _ = strings.Cut(d.value, "@")
	case "V":
		j.export("ALL")
	case "k", "r", "p", "z", "P":
		j.note("#PBS -%s has no effect in a reservation", d.name)
	case "a":
		err = unhonoured{"remove it, and use parley's --not-before"}
	default:
		err = unhonoured{}
	}
	return err
}

// pbsFile returns the pattern for [HOST:]PATH. A path that ends in a slash is a folder for a file of the usual name.
func pbsFile(text, stream string) string {
	if host, path, found := strings.Cut(text, ":"); found && !strings.Contains(host, "/") {
		text = path
	}
	text = pbsFiles.Replace(text)
	if strings.HasSuffix(text, "/") {
		return text + "%x." + stream + "%j"
	}
	return text
}

// joinStreams applies -j, once both files are known.
func (j *jobScript) joinStreams() {
	switch j.join {
	case "oe":
		j.errors = ""
	case "eo":
		j.output = cmp.Or(j.errors, j.output)
		j.errors = ""
	}
}

func (j *jobScript) setMail(letters string) {
	var events []string
	for _, letter := range letters {
		if event := map[rune]string{'a': "FAIL", 'b': "BEGIN", 'e': "END"}[letter]; event != "" {
			events = append(events, event)
		}
	}
	j.Options = append(j.Options, "--mail-type="+cmp.Or(strings.Join(events, ","), "NONE"))
}

// setResources reads the list after -l.
func (j *jobScript) setResources(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(item, "=")
		if err := j.setResource(name, value); err != nil {
			return fmt.Errorf("%.40s: %w", name, err)
		}
	}
	return nil
}

func (j *jobScript) setResource(name, value string) (err error) {
	switch name {
	case "walltime":
		j.seconds, err = parsePBSTime(value)
	case "select":
		err = j.setChunks(value)
	case "nodes":
		err = j.setNodeSpec(value)
	case "procs":
		j.shape.ranks, err = parseCount(value)
	case "ncpus":
		j.shape.coresPerRank, err = parseCount(value)
	case "ngpus", "gpus":
		err = j.setGPUs(directive{name: "gpus", value: value})
	case "mem":
		j.shape.memory, err = parsePBSSize(value, perJob)
	case "pmem":
		j.shape.memory, err = parsePBSSize(value, perCore)
	case "place":
		err = j.setPlacement(value)
	case "vmem", "pvmem", "cput", "pcput", "file":
		j.note("#PBS -l %s is a limit that Parley does not enforce", name)
	default:
		err = unhonoured{}
	}
	return err
}

// setNodeSpec reads Torque's nodes=2:ppn=8:gpus=1.
func (j *jobScript) setNodeSpec(spec string) error {
	fields, err := j.splitSpec(spec)
	if err != nil {
		return err
	}
	for _, field := range fields {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "ppn":
			j.shape.ranksPerNode, err = parseCount(value)
		case "gpus":
			err = j.setGPUs(directive{name: "gpus-per-node", value: value})
		default:
			err = unhonoured{fmt.Sprintf("remove %.40q", field)}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setChunks reads PBS's select=2:ncpus=8:mpiprocs=2:mem=4gb. Each chunk is given a node.
func (j *jobScript) setChunks(spec string) error {
	fields, err := j.splitSpec(spec)
	if err != nil {
		return err
	}
	cores, ranks := int64(1), int64(1)
	for _, field := range fields {
		var threads int64
		switch name, value, _ := strings.Cut(field, "="); name {
		case "ncpus":
			cores, err = parseCount(value)
		case "mpiprocs":
			ranks, err = parseCount(value)
		case "ompthreads":
			threads, err = parseCount(value)
			j.environment["OMP_NUM_THREADS"] = fmt.Sprint(threads)
		case "ngpus":
			err = j.setGPUs(directive{name: "gpus-per-node", value: value})
		case "mem":
			j.shape.memory, err = parsePBSSize(value, perNode)
		default:
			err = unhonoured{fmt.Sprintf("remove %.40q", field)}
		}
		if err != nil {
			return err
		}
	}
	j.shape.ranksPerNode = ranks
	j.shape.coresPerRank = max(1, cores/ranks)
	j.shape.leastCoresPerNode = cores
	j.environment["NCPUS"] = fmt.Sprint(cores)
	return nil
}

// splitSpec takes the number of nodes from the start of COUNT:FIELD:FIELD, and returns the fields.
func (j *jobScript) splitSpec(spec string) (fields []string, err error) {
	if strings.Contains(spec, "+") {
		return nil, unhonoured{"make a task of each kind of node, and have them start together"}
	}
	fields = strings.Split(spec, ":")
	j.shape.nodes = 1
	if strings.Trim(fields[0], "0123456789") != "" {
		return fields, nil
	}
	j.shape.nodes, err = parseCount(fields[0])
	return fields[1:], err
}

func (j *jobScript) setPlacement(spec string) error {
	for field := range strings.SplitSeq(spec, ":") {
		switch field {
		case "excl", "exclhost":
			j.shape.exclusive = true
		case "free", "scatter", "vscatter", "shared":
		default:
			return unhonoured{fmt.Sprintf("remove %.40q", field)}
		}
	}
	return nil
}

var pbsTime = regexp.MustCompile(`^(?:(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d{1,9}):)?(\d{1,9})(?:\.\d*)?$`)

// parsePBSTime reads [[[DAYS:]HOURS:]MINUTES:]SECONDS. A bare number is seconds, where for sbatch it is minutes.
func parsePBSTime(text string) (seconds int64, err error) {
	parts := pbsTime.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not [[HOURS:]MINUTES:]SECONDS", text)
	}
	for i, unit := range []int64{24 * 3600, 3600, 60, 1} {
		n, _ := strconv.ParseInt(parts[i+1], 10, 64) // one that is left out is zero
		seconds += n * unit
	}
	return seconds, nil
}

var pbsSize = regexp.MustCompile(`^(\d{1,18})([kmgtp]?)([bw]?)$`)

// parsePBSSize reads a size, which is in bytes unless it says otherwise. A word is eight of them.
func parsePBSSize(text string, scope per) (share, error) {
	parts := pbsSize.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return share{}, fmt.Errorf("%.40q is not a whole number with kb, mb, gb or tb", text)
	}
	n, err := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		n *= math.Pow(1024, float64(1+strings.Index("kmgtp", parts[2])))
	}
	if parts[3] == "w" {
		n *= 8
	}
	return share{ceiling(n), scope}, err
}
