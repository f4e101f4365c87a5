package metasched

import (
	"context"
	"fmt"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/timetable"
)

// Log returns what the last attempt at one of an agreement's tasks has printed.
func (p *Provider) Log(ctx context.Context, id, name string) ([]byte, error) {
	tasks, err := timetable.ReadTasks(p.config.Store, id)
	if err != nil {
		return nil, err
	}
	for _, task := range tasks {
		if task.Name == name {
			return p.Output(ctx, id, task.Attempt())
		}
	}
	for _, task := range tasks {
		if strings.HasPrefix(task.Name, name+"@") {
			return nil, agreement.NotFound.Fault("the task %.60q runs on several dates: name one, such as %s", name, task.Name)
		}
	}
	return nil, agreement.NotFound.Fault("the agreement has no task %.60q: parley show lists its tasks", name)
}

// Output returns what a run of an agreement has printed.
func (p *Provider) Output(ctx context.Context, id string, attempt dispatch.Attempt) ([]byte, error) {
	site, place := p.sites.Find(attempt.Site), fmt.Sprintf("task %q", attempt.Task)
	if attempt.Key == "" {
		return nil, agreement.WrongState.In(place, "Parley has not run it, so it has no log")
	}
	if site == nil || site.Executor == nil {
		return nil, agreement.WrongState.In(place, "its log was at %s, which no longer runs programs", attempt.Site)
	}
	files, err := site.Executor.Files(attempt.Run(id))
	if err != nil {
		return nil, err
	}
	return files.Log(ctx)
}
