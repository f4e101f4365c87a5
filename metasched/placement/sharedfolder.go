package placement

import (
	"path/filepath"
	"slices"
	"strings"

	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// An agreement has a shared folder at each site, and what is left in one does not reach another.
// Tasks that pass files through that folder, without declaring them, are therefore kept on one site.

// inSharedFolder reports whether a staging address is a path from the shared folder.
func inSharedFolder(uri string) bool {
	if uri == "" {
		return false
	}
	path, err := workspace.FilePath(uri)
	return err == nil && !filepath.IsAbs(path)
}

func stagesFromSharedFolder(t *workflow.Task) bool {
	return slices.ContainsFunc(t.Program.Staging, func(transfer agreement.Transfer) bool { return inSharedFolder(transfer.Source) })
}

// usesSharedFolder reports whether a task may read or write undeclared files in the shared folder.
func usesSharedFolder(t *workflow.Task) bool {
	p := t.Program
	if p == nil {
		return false
	}
	return strings.HasPrefix(p.Directory, "..") || namesSharedFolder(p)
}

func namesSharedFolder(p *agreement.Program) bool {
	return slices.ContainsFunc(p.Arguments, func(argument string) bool { return strings.Contains(argument, "PARLEY_SHARED") }) ||
		slices.ContainsFunc(p.Staging, func(transfer agreement.Transfer) bool {
			return inSharedFolder(transfer.Source) || inSharedFolder(transfer.Target)
		})
}

// readsSharedFolder reports whether a task may read what an earlier one has left in the shared folder.
// One that merely works there, and declares what it takes from earlier tasks, is taken at its word.
func readsSharedFolder(t workflow.Task) bool {
	if len(t.After) == 0 || !usesSharedFolder(&t) {
		return false
	}
	return namesSharedFolder(t.Program) || !slices.ContainsFunc(t.Program.Inputs, func(i agreement.InputFile) bool { return i.Producer != "" })
}

// tiedTasks returns the tasks that must be at one site, on each date. There are none unless some task reads the shared folder.
func tiedTasks(w *workflow.Workflow) []int {
	if !slices.ContainsFunc(w.Tasks, readsSharedFolder) {
		return nil
	}
	var tied []int
	for i := range w.Tasks {
		if usesSharedFolder(&w.Tasks[i]) {
			tied = append(tied, i)
		}
	}
	return tied
}

// sketch plans a reading, with the tasks that share a folder at the site that suits them best.
func (p *Placer) sketch(reading Reading, final bool) (sketch, error) {
	homes := p.homes(reading.Workflow)
	free := slices.DeleteFunc(tiedTasks(reading.Workflow), func(i int) bool { return homes[reading.Workflow.Tasks[i].Date] != "" })
	if len(free) < 2 {
		return p.sketchAsItIs(reading, final)
	}
	var best *candidate
	for _, site := range p.commonSites(reading.Workflow, free) {
		narrowed := reading
		narrowed.Workflow = reading.Workflow.Clone()
		for _, i := range free {
			narrowed.Workflow.Tasks[i].Sites = []string{site}
		}
		s, err := p.sketchAsItIs(narrowed, final)
		s.Reading = reading
		if c := (candidate{sketch: s, err: err}); best == nil || c.beats(*best) {
			best = &c
		}
	}
	if best != nil {
		return best.sketch, best.err
	}
	// The client has put the tasks apart. Only staging says for certain that a file must pass.
	for _, i := range free {
		if task := &reading.Workflow.Tasks[i]; len(task.After) > 0 && stagesFromSharedFolder(task) && p.Kind.AskedFor() && p.knowsSitesOf(reading.Workflow) {
			return sketch{}, agreement.NeverFits.In(task.Place(),
				"it stages a file from the agreement's folder, and cannot be at one site with the other tasks that use that folder: declare the file under inputs and outputs")
		}
	}
	return p.sketchAsItIs(reading, final)
}

func (p *Placer) knowsSitesOf(w *workflow.Workflow) bool {
	for name := range w.Reach().Named {
		if p.siteIndex(name, false) < 0 {
			return false
		}
	}
	return true
}

// commonSites returns the sites that some tasks all allow.
func (p *Placer) commonSites(w *workflow.Workflow, tasks []int) []string {
	var names []string
	for _, site := range p.Sites {
		barred := func(i int) bool {
			task := &w.Tasks[i]
			return task.Length(site.Name, 1) == 0 || site.Unlisted && !slices.Contains(task.NamedSites(), site.Name)
		}
		if !slices.Contains(names, site.Name) && !slices.ContainsFunc(tasks, barred) {
			names = append(names, site.Name)
		}
	}
	return names
}

// homes returns, by date, the site at which a live agreement's tied tasks must stay. They may
// leave it only all together, before any has begun.
func (p *Placer) homes(w *workflow.Workflow) map[string]string {
	if p.Prior == nil {
		return nil
	}
	homes := map[string]string{}
	for _, i := range tiedTasks(w) {
		asked := &w.Tasks[i]
		task, _ := p.priorTask(asked.Name)
		if task == nil || task.Over(p.Now) && !task.Begun(p.Now) {
			continue
		}
		if task.Begun(p.Now) || homes[asked.Date] == "" && p.Repairs[asked.Name] < SameTime && asked.Length(task.Site, 1) > 0 {
			homes[asked.Date] = task.Site
		}
	}
	return homes
}

// keptAtHome returns the workflow with its tied tasks held to their homes, where their terms allow that.
func (p *Placer) keptAtHome(w *workflow.Workflow) *workflow.Workflow {
	homes := p.homes(w)
	if len(homes) == 0 {
		return w
	}
	w = w.Clone()
	for _, i := range tiedTasks(w) {
		task := &w.Tasks[i]
		if home := homes[task.Date]; home != "" && task.Length(home, 1) > 0 {
			task.Sites = []string{home}
		}
	}
	return w
}

// hasFilesInPlace reports whether a task counts on files that are at its site already.
func hasFilesInPlace(t *workflow.Task) bool {
	return usesSharedFolder(t) || t.Program != nil && len(t.Program.Inputs) > 0
}
