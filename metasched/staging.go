package metasched

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
)

const (
	// stagingLead is how many seconds before its start a task's inputs are placed, if they exist by then.
	stagingLead = 6 * 60 * 60
	// stagingAhead bounds the future tasks that one step looks at for that.
	stagingAhead = 256
	// stagingPatience is how many seconds after a task's end a transfer that keeps failing is given up.
	stagingPatience = 60 * 60
)

// checkFiles refuses a workflow whose inputs could not reach its tasks, and notes its uploads in the request.
func (reader *offerReader) checkFiles(r *request, w *workflow.Workflow, origin int64) error {
	if !w.HasFiles {
		return nil
	}
	if err := reader.config.Files.Available(); err != nil {
		return err
	}
	r.hasFiles = true
	checked := map[*agreement.Program]bool{} // the dates of a series share theirs
	for i := range w.Tasks {
		task := &w.Tasks[i]
		if !task.Program.HasFiles() || checked[task.Program] {
			continue
		}
		checked[task.Program] = true
		if task.Program.UsesRclone() && len(reader.rcloneSites(task)) == 0 {
			return agreement.NeverFits.In(task.Place(), "its files need rclone, which the admin of none of its sites allows")
		}
		for _, input := range task.Program.Inputs {
			if err := reader.checkInput(r, task, input); err != nil {
				return err
			}
		}
	}
	reader.allowForFiles(w, origin)
	return nil
}

func (reader *offerReader) checkInput(r *request, task *workflow.Task, input agreement.InputFile) error {
	if input.AwaitsUpload() {
		return agreement.Invalid.In(task.Place(), "no task that it waits for has the output %.100q: book with the command line, which uploads such an input, or upload it and give its sha256", input.Path)
	}
	// A quote has no ID, and comes before the uploads.
	if input.SHA256 == "" || r.ID == "" {
		return nil
	}
	r.uploads = append(r.uploads, input.SHA256)
	upload, err := reader.config.Files.Upload(r.Client, input.SHA256)
	if err == nil && !upload.Complete {
		return agreement.Invalid.In(task.Place(), "its input %.100q has not been uploaded", input.Path)
	}
	return err
}

// allowForFiles leaves time for the uploads to reach their sites, and keeps each task where rclone is allowed if it needs that.
// The origin is when the workflow was offered.
func (reader *offerReader) allowForFiles(w *workflow.Workflow, origin int64) {
	for i := 0; w.HasFiles && i < len(w.Tasks); i++ {
		task := &w.Tasks[i]
		if !task.Program.HasFiles() {
			continue
		}
		var bytes float64
		for _, input := range task.Program.Inputs {
			bytes += float64(input.Bytes)
		}
		const service = ""
		seconds := int64(min(bytes/reader.config.Bandwidth(service, service), workflow.MaxSeconds))
		if seconds > 0 && task.StartBy == 0 {
			task.NotBefore = max(task.NotBefore, origin+seconds+1)
		}
		if !task.Program.UsesRclone() {
			continue
		}
		if allowed := reader.rcloneSites(task); len(allowed) > 0 {
			task.Sites = allowed
		}
	}
}

func (reader *offerReader) rcloneSites(task *workflow.Task) []string {
	var names []string
	for _, site := range reader.sites.All() {
		folders, ok := site.Executor.(adapters.Folders)
		if ok && folders.AllowsRclone() && task.Length(site.Name, 1) > 0 {
			names = append(names, site.Name)
		}
	}
	return names
}

// retainFiles adds to a booking's change that its uploads are needed.
func (r *request) retainFiles(change *negotiation.Change) {
	if r.hasFiles && change != nil {
		files.Retain(&change.Writes, r.ID, r.Client, r.uploads)
	}
}

func (p *Provider) placeOfFiles(site string, claim adapters.Claim, user adapters.User, program *agreement.Program) files.Place {
	place := files.Place{Site: site, User: user, Directory: program.Directory}
	if s := p.sites.Find(site); s != nil && s.Team {
		place.Host = claim.Host()
	}
	return place
}

// collectOutputs is called by the dispatcher for each run that has succeeded.
func (p *Provider) collectOutputs(ctx context.Context, order *dispatch.Order) error {
	if order.Program == nil || len(order.Program.Outputs) == 0 {
		return nil
	}
	return p.config.Files.Collect(ctx, &order.Run, p.placeOfFiles(order.Site, order.Claim, order.User, order.Program))
}

func (s *step) hasFiles() bool { return s.table.Workflow != nil && s.table.Workflow.HasFiles }

// needOf returns the inputs that a task's next attempt needs. It reports false if there are none, or if
// the task's site will not run it, which its launch then says.
func (s *step) needOf(i int) (files.Need, bool) {
	task, asked := s.table.Tasks[i], &s.table.Workflow.Tasks[i]
	if asked.Program == nil || len(asked.Program.Inputs) == 0 {
		return files.Need{}, false
	}
	user, err := s.provider.sites.Find(task.Site).RunsAs(s.record.Owner)
	if err != nil && agreement.CodeOf(err) != agreement.Unavailable {
		return files.Need{}, false
	}
	return files.Need{
		Agreement: s.record.ID,
		Owner:     s.record.Owner,
		Task:      asked,
		Place:     s.provider.placeOfFiles(task.Site, task.Claim, user, asked.Program),
		Attempt:   fmt.Sprint(s.record.Revision, ".", task.Attempts),
	}, true
}

// hasInputs reports whether a task's inputs are in its folder, and so are those of the tasks that start together with it.
func (s *step) hasInputs(i int) bool {
	if !s.hasFiles() {
		return true
	}
	if w := s.table.Workflow; len(w.Groups) < len(w.Tasks) {
		for _, group := range w.Groups {
			if slices.Contains(group, i) {
				return !slices.ContainsFunc(group, s.awaitsInputs)
			}
		}
	}
	return !s.awaitsInputs(i)
}

// awaitsInputs reports whether a task that has not started lacks inputs at the place that it now has.
func (s *step) awaitsInputs(i int) bool {
	need, needs := s.needOf(i)
	return needs && s.table.Tasks[i].Phase == api.Waiting && !s.provider.config.Files.State(need).Placed
}

// stageFiles has the inputs placed for the tasks that start soon, and fails the tasks whose inputs cannot be.
func (s *step) stageFiles() {
	if !s.hasFiles() {
		return
	}
	var needs []files.Need
	for _, i := range s.startingSoon() {
		task := s.table.Tasks[i]
		if task.Phase != api.Waiting || task.Lost || task.Redo != "" || !s.inputsExist(i) {
			continue
		}
		need, wanted := s.needOf(i)
		if !wanted {
			continue
		}
		switch err := s.provider.config.Files.State(need).Err; {
		case errors.Is(err, adapters.ErrStaging):
			s.fail(i, clientsFault(err.Error()))
		case err != nil && s.now > task.End+stagingPatience:
			s.fail(i, s.blameSite(task, fmt.Sprint("its inputs could not be placed: ", err)))
		default:
			s.warnOfInputs(i, err)
			needs = append(needs, need)
		}
	}
	s.provider.config.Files.Stage(s.record.ID, needs, s.provider.nudger.nudge)
}

// warnOfInputs says, once for each place, that a task is late since a transfer is failing.
func (s *step) warnOfInputs(i int, err error) {
	task := s.table.Tasks[i]
	if err == nil || s.now <= task.Start+launchSlack || task.Warned == task.Start {
		return
	}
	task.Warned = task.Start
	s.table.Changed(i)
	s.emit(TaskAtRisk, task, "is at risk: its inputs have not arrived: %v", err)
}

// startingSoon returns the open tasks whose start has come, and the first of those whose start is near.
func (s *step) startingSoon() []int {
	var soon []int
	ahead := 0
	for i := range s.table.OpenFrom(0) {
		start := s.table.Tasks[i].Start
		if start > s.now {
			ahead++
		}
		if start > s.now+stagingLead || ahead > stagingAhead {
			break
		}
		soon = append(soon, i)
	}
	return soon
}

// inputsExist reports whether a task's inputs can be placed. Uploads can be at any time. All else waits for the
// earlier tasks, which may write it, and a remote whose size is not given is read only at the task's start.
func (s *step) inputsExist(i int) bool {
	task, program := s.table.Tasks[i], s.table.Workflow.Tasks[i].Program
	if program == nil {
		return false
	}
	if !slices.ContainsFunc(program.Inputs, func(input agreement.InputFile) bool { return input.SHA256 == "" }) {
		return true
	}
	if s.table.Blocked(i) || len(task.Gates) > 0 {
		return false
	}
	return task.Start <= s.now || !slices.ContainsFunc(program.Inputs, func(input agreement.InputFile) bool { return input.From != "" && input.Bytes == 0 })
}

// stagingDue returns when the next task comes near enough to its start for its inputs to be placed.
func (s *step) stagingDue() int64 {
	if s.hasFiles() {
		for i := range s.table.OpenFrom(s.now + stagingLead + 1) {
			return s.table.Tasks[i].Start - stagingLead
		}
	}
	return negotiation.NotDue
}

// stopStaging ends the transfers for an agreement that is ending.
func (s *step) stopStaging() {
	if transfers := s.provider.config.Files; transfers != nil {
		transfers.Stage(s.record.ID, nil, nil)
	}
}
