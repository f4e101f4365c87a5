package metasched

import (
	"strconv"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/workflow"
)

// CheckStaging refuses the files of a tenant's task if they could not be moved when the time came. It also keeps the
// task to the sites and the start that its files allow. The id is empty for a quote, whose uploads are yet to come.
func (p *Provider) CheckStaging(client, id string, task *workflow.Task) error {
	if err := p.reader.checkAddresses(task); err != nil {
		return err
	}
	r := &request{}
	r.Client = client
	r.ID = id
	w := workflowOf(task)
	if err := p.reader.checkFiles(r, w, p.now()); err != nil {
		return err
	}
	*task = w.Tasks[0]
	return nil
}

func workflowOf(task *workflow.Task) *workflow.Workflow {
	return &workflow.Workflow{Tasks: []workflow.Task{*task}, HasFiles: task.Program.HasFiles()}
}

// KeepToSites keeps a task that was read from the store to the sites that its files allow.
func (t *Tenancy) KeepToSites(task *workflow.Task) {
	w := workflowOf(task)
	t.step.provider.reader.allowForFiles(w, 0)
	task.Sites = w.Tasks[0].Sites
}

// Need returns the inputs that a task needs in part of a block, after so many earlier attempts.
func (t *Tenancy) Need(site string, claim adapters.Claim, task *workflow.Task, attempts int) files.Need {
	p, record := t.step.provider, t.step.record
	user, _ := p.sites.Find(site).RunsAs(record.Owner) // if the site will not run it, the transfer says so
	return files.Need{
		Agreement: record.ID,
		Owner:     record.Owner,
		Task:      task,
		Place:     p.placeOfFiles(site, claim, user, task.Program),
		Attempt:   strconv.Itoa(attempts),
	}
}

// PlaceInputs sets which inputs are to be placed, and ends the work for any others. The agreement
// takes a step whenever a task has its inputs, or cannot get them.
func (t *Tenancy) PlaceInputs(needs []files.Need) {
	p := t.step.provider
	p.config.Files.Stage(t.step.record.ID, needs, p.nudger.nudge)
}

// Inputs returns how a need stands that was given to the last call of PlaceInputs.
func (t *Tenancy) Inputs(need files.Need) files.State {
	return t.step.provider.config.Files.State(need)
}
