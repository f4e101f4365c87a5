package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// fromJSDL makes an offer for one job: a bare reservation, unless it is to be executed.
func fromJSDL(root *etree.Element, options Options) (*agreement.Draft, error) {
	jsdl := agreement.JSDL
	description := jsdl.Find(root, "JobDescription")
	name := xmltree.Text(jsdl.Find(description, "JobIdentification", "JobName"))
	changes := parallelSize(agreement.SPMD.Find(jsdl.Find(description, "Application"), "SPMDApplication"))

	draft := agreement.NewDraft(name, agreement.DefaultTemplate)
	if description != nil && !options.Execute && stripCommand(description) {
		draft.AddNote("the command and its files were left out, since this is a bare reservation")
	}
	draft.AddDescription(cmp.Or(name, "job"), root)
	// Dialects keep the size and the length in odd places, so the job is mended
	// before it is read.
	mended, err := draft.Offer()
	if err != nil {
		return nil, err
	}
	draft = mended.Draft()
	for _, repair := range mended.Repairs {
		draft.AddNote(repair[max(0, strings.Index(repair, "JobDefinition")):])
	}
	term, _ := draft.Terms().Terms[0].(*agreement.Description)
	job := term.Job()
	if len(job.Nodes)+len(job.Cores) > 0 {
		changes = &agreement.Job{}
	} else if changes.Cores != nil {
		draft.AddNote("the size was taken from the number of processes and threads")
	}
	if job.WallTime == nil && len(job.Runtimes)+len(job.CPUTime)+len(job.TotalCPUTime) == 0 && options.DefaultRuntime > 0 {
		changes.Runtimes = []agreement.Runtime{{Seconds: wholeSeconds(options.DefaultRuntime)}}
		draft.AddNote("the job was given the default runtime of " + options.DefaultRuntime.String())
	}
	draft.AmendJob(term, changes)
	return draft, nil
}

// parallelSize returns the size that an SPMDApplication, which may be nil, implies.
func parallelSize(application *etree.Element) *agreement.Job {
	number := func(name string) float64 {
		n, _ := xsd.ParseDouble(xmltree.Text(agreement.SPMD.Find(application, name))) // it may be nil, to follow the Resources
		return n
	}
	job := &agreement.Job{}
	threads := cmp.Or(number("ThreadsPerProcess"), 1)
	if processes := number("NumberOfProcesses"); processes != 0 {
		job.Cores = agreement.Exactly(processes * threads)
		if perHost := number("ProcessesPerHost"); perHost != 0 {
			job.CoresPerNode = agreement.Exactly(perHost * threads)
		}
	}
	return job
}

// stripCommand removes what only running the job would need, and reports
// whether there was any.
func stripCommand(description *etree.Element) bool {
	application := agreement.JSDL.Find(description, "Application")
	removed := agreement.JSDL.Remove(description, "DataStaging") +
		agreement.HPCPA.Remove(application, "HPCProfileApplication") +
		agreement.SPMD.Remove(application, "SPMDApplication")
	posix := agreement.POSIX.Find(application, "POSIXApplication")
	for _, setting := range slices.Backward(slices.Collect(xmltree.Children(posix))) {
		if setting.Tag != "WallTimeLimit" {
			posix.RemoveChild(setting)
			removed++
		}
	}
	return removed > 0
}
