package metasched

import (
	"context"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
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
		fault := agreement.Invalid.In(task.Place(), "no task that it waits for has the output %.100q, and no upload is given for that input", input.Path)
		return fault.Lacking(agreement.Missing{File: input.Path})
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
