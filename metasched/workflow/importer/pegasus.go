package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// pegasusWorkflow is what Parley reads of Pegasus 5's YAML.
type pegasusWorkflow struct {
	Name     string          `yaml:"name"`
	Profiles pegasusProfiles `yaml:"profiles"`
	Catalog  struct {
		Transformations []transformation `yaml:"transformations"`
	} `yaml:"transformationCatalog"`
	Jobs         []pegasusJob `yaml:"jobs"`
	Dependencies []struct {
		ID       string   `yaml:"id"`
		Children []string `yaml:"children"`
	} `yaml:"jobDependencies"`
}

type transformation struct {
	Namespace string          `yaml:"namespace"`
	Name      string          `yaml:"name"`
	Profiles  pegasusProfiles `yaml:"profiles"`
	Sites     []struct {
		Path     string          `yaml:"pfn"`
		Profiles pegasusProfiles `yaml:"profiles"`
	} `yaml:"sites"`
}

type pegasusJob struct {
	ID        string          `yaml:"id"`
	Namespace string          `yaml:"namespace"`
	Name      string          `yaml:"name"` // empty for a sub-workflow
	Arguments []string        `yaml:"arguments"`
	Stdin     string          `yaml:"stdin"`
	Stdout    string          `yaml:"stdout"`
	Stderr    string          `yaml:"stderr"`
	Profiles  pegasusProfiles `yaml:"profiles"`
	Uses      []struct {
		Name     string `yaml:"lfn"`
		Type     string `yaml:"type"`
		Size     string `yaml:"size"`
		Metadata struct {
			Size string `yaml:"size"`
		} `yaml:"metadata"`
	} `yaml:"uses"`
}

type pegasusProfiles struct {
	Pegasus struct {
		Runtime string `yaml:"runtime"`
		Cores   string `yaml:"cores"`
		Memory  string `yaml:"memory"`
	} `yaml:"pegasus"`
	Globus struct {
		Minutes string `yaml:"maxwalltime"`
	} `yaml:"globus"`
	Condor struct {
		Cores  string `yaml:"request_cpus"`
		Memory string `yaml:"request_memory"`
	} `yaml:"condor"`
}

// over returns the profiles, with what they lack taken from others.
func (p pegasusProfiles) over(others pegasusProfiles) pegasusProfiles {
	if p.Pegasus.Runtime+p.Globus.Minutes == "" {
		p.Pegasus.Runtime = others.Pegasus.Runtime
		p.Globus = others.Globus
	}
	p.Pegasus.Cores = cmp.Or(p.Pegasus.Cores, p.Condor.Cores, others.Pegasus.Cores, others.Condor.Cores)
	p.Pegasus.Memory = cmp.Or(p.Pegasus.Memory, p.Condor.Memory, others.Pegasus.Memory, others.Condor.Memory)
	return p
}

func fromPegasus(text []byte, options Options) (*agreement.Draft, error) {
	if bytes.Count(text, []byte("\n"))+bytes.Count(text, []byte(",")) > maxValues {
		return nil, agreement.TooLarge.Fault("the YAML has more than %d lines and commas", maxValues)
	}
	var w pegasusWorkflow
	if err := yaml.Unmarshal(text, &w); err != nil {
		return nil, agreement.Malformed.Fault("not a valid Pegasus workflow: %.300v", err)
	}
	programs := map[[2]string]transformation{}
	for _, t := range w.Catalog.Transformations {
		programs[[2]string{t.Namespace, t.Name}] = t
	}
	g := &graph{name: w.Name}
	for _, job := range w.Jobs {
		n, err := job.node(programs[[2]string{job.Namespace, job.Name}], w.Profiles)
		if err != nil {
			return nil, err
		}
		g.nodes = append(g.nodes, n)
	}
	for _, d := range w.Dependencies {
		for _, child := range d.Children {
			g.links = append(g.links, link{d.ID, child})
		}
	}
	// Pegasus adds the dependencies that the files imply.
	writers := g.writers(&tally{})
	for _, n := range g.nodes {
		for _, f := range n.inputs {
			if by := writers[f.name]; len(by) == 1 && g.nodes[by[0].task].name != n.name && len(g.links) <= workflow.MaxEdges {
				g.links = append(g.links, link{g.nodes[by[0].task].name, n.name})
			}
		}
	}
	return g.draft(options)
}

func (job pegasusJob) node(program transformation, general pegasusProfiles) (node, error) {
	executable := job.Name
	general = program.Profiles.over(general)
	if len(program.Sites) > 0 {
		executable = cmp.Or(strings.TrimPrefix(program.Sites[0].Path, "file://"), job.Name)
		general = program.Sites[0].Profiles.over(general)
	}
	number := numbers{place: fmt.Sprintf("job %q", job.ID)}
	p := job.Profiles.over(general)
	n := node{name: job.ID, kind: job.Name, cores: number.read("cores", p.Pegasus.Cores), memory: number.mebibytes(p.Pegasus.Memory)}
	if p.Pegasus.Runtime != "" {
		n.runtime = new(number.read("runtime", p.Pegasus.Runtime))
	} else if p.Globus.Minutes != "" {
		n.runtime = new(60 * number.read("maxwalltime", p.Globus.Minutes))
	}
	if executable != "" {
		// Pegasus joins the arguments into one line, so each may hold several.
		n.command = slices.Insert(strings.Fields(strings.Join(job.Arguments, " ")), 0, executable)
		n.streams = [3]string{job.Stdin, job.Stdout, job.Stderr}
	}
	for _, use := range job.Uses {
		n.use(file{use.Name, number.read("size", cmp.Or(use.Size, use.Metadata.Size))}, use.Type)
	}
	return n, number.err
}
