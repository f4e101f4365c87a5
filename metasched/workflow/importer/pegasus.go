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
	Name            string       `yaml:"name"`
	Profiles        yamlProfiles `yaml:"profiles"`
	Transformations yamlCatalog  `yaml:"transformationCatalog"`
	Sites           yamlCatalog  `yaml:"siteCatalog"`
	Jobs            []pegasusJob `yaml:"jobs"`
	Dependencies    []struct {
		ID       string   `yaml:"id"`
		Children []string `yaml:"children"`
	} `yaml:"jobDependencies"`
}

// yamlCatalog is a catalog of transformations or of sites.
type yamlCatalog struct {
	Transformations []struct {
		Namespace string       `yaml:"namespace"`
		Name      string       `yaml:"name"`
		Version   string       `yaml:"version"`
		Profiles  yamlProfiles `yaml:"profiles"`
		Sites     []yamlSite   `yaml:"sites"`
	} `yaml:"transformations"`
	Sites []yamlSite `yaml:"sites"`
}

type yamlSite struct {
	Name  string `yaml:"name"`
	Path  string `yaml:"pfn"`
	Grids []struct {
		Scheduler string `yaml:"scheduler"`
	} `yaml:"grids"`
	Profiles yamlProfiles `yaml:"profiles"`
}

type pegasusJob struct {
	ID        string       `yaml:"id"`
	Namespace string       `yaml:"namespace"`
	Name      string       `yaml:"name"` // empty for a sub-workflow
	Version   string       `yaml:"version"`
	Arguments []string     `yaml:"arguments"`
	Stdin     string       `yaml:"stdin"`
	Stdout    string       `yaml:"stdout"`
	Stderr    string       `yaml:"stderr"`
	Profiles  yamlProfiles `yaml:"profiles"`
	Uses      []struct {
		Name     string `yaml:"lfn"`
		Type     string `yaml:"type"`
		Size     string `yaml:"size"`
		Metadata struct {
			Size string `yaml:"size"`
		} `yaml:"metadata"`
	} `yaml:"uses"`
}

// yamlProfiles are values by namespace and key.
type yamlProfiles map[string]map[string]string

func (y yamlProfiles) flat() profiles {
	p := profiles{}
	for namespace, values := range y {
		for key, value := range values {
			p.set(namespace, key, value)
		}
	}
	return p
}

func (c *catalogs) addYAML(catalog yamlCatalog) {
	for _, t := range catalog.Transformations {
		id := programID{t.Namespace, t.Name, t.Version}
		if len(t.Sites) == 0 {
			c.addProgram(id, program{profiles: t.Profiles.flat()})
		}
		for _, site := range t.Sites {
			c.addProgram(id, program{site.Name, site.Path, layered(t.Profiles.flat(), site.Profiles.flat())})
		}
	}
	for _, site := range catalog.Sites {
		p := site.Profiles.flat()
		for _, grid := range site.Grids {
			p.noteScheduler(grid.Scheduler)
		}
		c.addSite(site.Name, p)
	}
}

// subWorkflowNote names the jobs that are workflows of their own.
const subWorkflowNote = "sub-workflows that were each taken as one task"

func fromPegasus(text []byte, options Options) (*agreement.Draft, error) {
	if bytes.Count(text, []byte("\n"))+bytes.Count(text, []byte(",")) > maxValues {
		return nil, agreement.TooLarge.Fault("the YAML has more than %d lines and commas", maxValues)
	}
	var w pegasusWorkflow
	if err := yaml.Unmarshal(text, &w); err != nil {
		return nil, agreement.Malformed.Fault("not a valid Pegasus workflow: %.300v%s", err, likelyCause(text))
	}
	known := newCatalogs()
	known.addYAML(w.Transformations)
	known.addYAML(w.Sites)
	if err := known.readBeside(options.Local); err != nil {
		return nil, err
	}
	known.properties = layered(known.properties, w.Profiles.flat())
	g := &graph{name: w.Name}
	sizer := newPegasusSizer()
	subWorkflows := map[string]bool{}
	for _, job := range w.Jobs {
		g.nodes = append(g.nodes, job.node(known, sizer))
		if sizer.err != nil {
			return nil, sizer.err
		}
		if job.Name == "" {
			subWorkflows[job.ID] = true
		}
	}
	known.addNotes(g)
	sizer.addNotes(g)
	g.noteNames(subWorkflowNote, subWorkflows)
	for _, d := range w.Dependencies {
		for _, child := range d.Children {
			g.links = append(g.links, link{parent: d.ID, child: child})
		}
	}
	// Pegasus adds the dependencies that the files imply.
	writers := g.writers(&tally{})
	for _, n := range g.nodes {
		for _, f := range n.inputs {
			if by := writers[f.name]; len(by) == 1 && g.nodes[by[0].task].name != n.name && len(g.links) <= workflow.MaxEdges {
				g.links = append(g.links, link{parent: g.nodes[by[0].task].name, child: n.name})
			}
		}
	}
	return g.draft(options)
}

func (job pegasusJob) node(known *catalogs, sizer *pegasusSizer) node {
	executable, profiles := known.resolve(programID{job.Namespace, job.Name, job.Version}, job.Profiles.flat())
	n := node{name: job.ID, kind: job.Name}
	sizer.place = fmt.Sprintf("job %q", job.ID)
	sizer.size(&n, profiles)
	if executable != "" {
		// Pegasus joins the arguments into one line, so each may hold several.
		n.command = slices.Insert(strings.Fields(strings.Join(job.Arguments, " ")), 0, executable)
		n.streams = [3]string{job.Stdin, job.Stdout, job.Stderr}
	}
	for _, use := range job.Uses {
		n.use(file{use.Name, sizer.read("size", cmp.Or(use.Size, use.Metadata.Size))}, use.Type)
	}
	return n
}
