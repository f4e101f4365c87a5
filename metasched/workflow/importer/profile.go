package importer

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// profiles are Pegasus's settings for a job, by NAMESPACE.KEY in lower case.
type profiles map[string]string

// set leaves out the namespaces that ask nothing of a site, such as env.
func (p profiles) set(namespace, key, value string) {
	namespace = strings.ToLower(cmp.Or(namespace, "pegasus"))
	if slices.Contains([]string{"pegasus", "condor", "globus", "dagman", "selector", "hints"}, namespace) {
		p[namespace+"."+strings.ToLower(key)] = strings.TrimSpace(value)
	}
}

// gridResource names the scheduler to which a job is sent.
const gridResource = "condor.grid_resource"

// noteScheduler takes in the scheduler of one of a site's grids, if it bears on sizes.
func (p profiles) noteScheduler(name string) {
	if strings.EqualFold(name, "slurm") {
		p[gridResource] = "batch slurm"
	}
}

// layered returns profiles in which each layer overrides those before it.
func layered(layers ...profiles) profiles {
	all := profiles{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// take removes some keys, and returns the first that has a value.
func (p profiles) take(keys ...string) (key, value string) {
	for _, k := range keys {
		if value == "" && p[k] != "" {
			key = k
			value = p[k]
		}
		delete(p, k)
	}
	return key, value
}

// pegasusSizer gives jobs the sizes that their profiles ask for, and keeps what it could not use.
type pegasusSizer struct {
	numbers
	unused, unevaluated map[string]bool
}

func newPegasusSizer() *pegasusSizer {
	return &pegasusSizer{unused: map[string]bool{}, unevaluated: map[string]bool{}}
}

// number takes the first of some keys that is set. HTCondor's may hold an expression.
func (s *pegasusSizer) number(p profiles, keys ...string) (key string, value float64) {
	key, text := p.take(keys...)
	known := newJobAd().with(text, func(attribute string) string { return p["condor.+"+attribute] })
	defined := true
	switch namespace, name, _ := strings.Cut(key, "."); {
	case key == "condor.request_memory":
		value, defined = condorMemory(text, known)
	case namespace == "condor":
		value, defined = evaluateClassAd(text, known)
	case strings.HasSuffix(key, "memory"):
		value = s.mebibytes(text)
	default:
		value = s.read(name, text)
	}
	if !defined {
		s.unevaluated[key+" = "+text] = true
	}
	return key, value
}

// size uses the profiles up. As in Pegasus, the keys of HTCondor and Globus override its own.
func (s *pegasusSizer) size(n *node, p profiles) {
	coresKey, cores := s.number(p, "condor.request_cpus", "globus.count", "pegasus.cores", "pegasus.pmc_request_cpus")
	n.cores = cores
	_, n.nodes = s.number(p, "globus.hostcount", "pegasus.nodes")
	_, n.coresPerNode = s.number(p, "globus.xcount", "pegasus.ppn")
	_, n.gpus = s.number(p, "condor.request_gpus", "pegasus.gpus")
	_, jobType := p.take("globus.jobtype")
	n.oneProcess = !strings.EqualFold(jobType, "mpi") && coresKey != "globus.count"
	if n.coresPerNode > 0 && n.nodes == 0 {
		n.nodes = max(1, math.Ceil(n.cores/n.coresPerNode))
	}
	if n.coresPerNode > 0 && n.cores == 0 {
		n.cores = n.nodes * n.coresPerNode
	}

	memoryKey, memory := s.number(p, "condor.request_memory", "globus.totalmemory", "globus.maxmemory", "pegasus.memory", "pegasus.pmc_request_memory")
	n.memory = memory
	if memoryKey == "globus.maxmemory" && (!n.oneProcess || n.nodes > 1) { // which is for each process
		n.memory *= max(1, n.cores)
	}
	_, scheduler := p.take(gridResource)
	if strings.Contains(scheduler, "slurm") && (memoryKey == "globus.totalmemory" || memoryKey == "pegasus.memory") {
		n.memory *= max(1, n.nodes) // Pegasus passes it as --mem, which is for each node
	}
	switch key, length := s.number(p, "globus.maxwalltime", "globus.maxtime", "pegasus.runtime", "pegasus.job.runtime", "pegasus.maxwalltime"); {
	case strings.HasSuffix(key, "runtime"):
		n.runtime = &length
	case key != "":
		n.runtime = new(60 * length)
	}
	for key := range p {
		s.unused[key] = true
	}
}

func (s *pegasusSizer) addNotes(g *graph) {
	g.noteNames("values that are known only when a job runs, and were left out", s.unevaluated)
	g.noteNames("profiles that were not used", s.unused)
}
