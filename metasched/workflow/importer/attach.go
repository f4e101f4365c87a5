package importer

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// maxAttached bounds the files of all tasks together. An offer with more would be past MaxBytes.
const maxAttached = MaxBytes / 128

// AttachInputs gives an offer the checksums of the inputs that no task makes. For the path of such an
// input, find returns the file, or the files in the folder, or why it cannot. An offer that leaves
// a choice, or is no workflow, is returned as it is.
func AttachInputs(offer *agreement.Document, now time.Time, find func(path string) ([]agreement.InputFile, error)) (*agreement.Document, error) {
	awaited := awaitedInputs(offer, now)
	if len(awaited) == 0 {
		return offer, nil
	}
	draft := offer.Draft()
	attached := 0
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		if awaited[term.Service] == nil || term.Job() == nil {
			continue
		}
		var inputs []agreement.InputFile
		for _, input := range awaited[term.Service] {
			if !input.AwaitsUpload() {
				inputs = append(inputs, input)
				continue
			}
			found, err := find(input.Path)
			if err != nil {
				return nil, agreement.Invalid.Because(fmt.Sprintf("task %q", term.Service), err)
			}
			attached += len(found)
			if attached > maxAttached {
				return nil, agreement.TooLarge.Fault("the tasks have more than %d input files together: put them in an archive", maxAttached)
			}
			inputs = append(inputs, found...)
		}
		draft.SetInputs(term, inputs)
	}
	return draft.Offer()
}

// awaitedInputs returns, by service, all inputs of each task that needs an upload.
// What is wrong with the offer is left for its quote to say.
func awaitedInputs(offer *agreement.Document, now time.Time) map[string][]agreement.InputFile {
	w, err := workflow.Read(offer, workflow.Selection{Origin: now.Unix()})
	if err != nil || len(workflow.ChoicePoints(offer)) > 0 {
		return nil
	}
	awaited := map[string][]agreement.InputFile{}
	for _, task := range w.Tasks {
		if task.Program.HasFiles() && slices.ContainsFunc(task.Program.Inputs, agreement.InputFile.AwaitsUpload) {
			awaited[cmp.Or(task.Service, task.Name)] = task.Program.Inputs
		}
	}
	return awaited
}
