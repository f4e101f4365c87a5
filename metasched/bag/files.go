package bag

import (
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// maxDeclared bounds the inputs and outputs of all of a bag's tasks together. A folder counts as one.
const maxDeclared = 500_000

// readFiles checks the paths that each task gets, and counts the tasks that need each upload.
func (b *Bag) readFiles() error {
	if !b.Program.HasFiles() {
		return nil
	}
	if b.Compare && len(b.Program.Outputs) > 0 {
		return agreement.Invalid.In("the bag", "compare looks only at what tasks print, so it does not go with outputs")
	}
	if b.size*(len(b.Program.Inputs)+len(b.Program.Outputs)) > maxDeclared {
		return agreement.TooLarge.In("the bag", "its tasks have more than %d inputs and outputs together: give each task more work", maxDeclared)
	}
	if err := b.readUploads(); err != nil {
		return err
	}
	b.takers = map[string]int{}
	for task := range b.size {
		declared, err := b.declaredFiles(task)
		if err != nil {
			return err
		}
		for _, input := range declared.Program.Inputs {
			if input.AwaitsUpload() {
				b.takers[input.Path]++
			}
		}
	}
	return nil
}

// readUploads sorts the uploads by path, so that the files of a folder stand together.
func (b *Bag) readUploads() error {
	slices.SortFunc(b.Uploads, func(x, y agreement.InputFile) int { return strings.Compare(x.Path, y.Path) })
	b.equals = map[string]int{}
	for i, upload := range b.Uploads {
		repeated := i > 0 && upload.Path == b.Uploads[i-1].Path
		if repeated || !workflow.IsPlainPath(upload.Path) || !agreement.IsSHA256(upload.SHA256) || upload.From != "" {
			return agreement.Invalid.In("the bag", "its upload %.60q needs a plain path of its own, and a sha256", upload.Path)
		}
		b.equals[upload.SHA256]++
	}
	return nil
}

// declaredFiles returns a task whose program has only its inputs and outputs, with its own cells in their paths.
func (b *Bag) declaredFiles(task int) (*workflow.Task, error) {
	common := &agreement.Program{Directory: b.Program.Directory, Inputs: b.Program.Inputs, Outputs: b.Program.Outputs}
	program, err := b.expand(common, task)
	if err != nil {
		return nil, agreement.Invalid.In("the bag", "%v", err)
	}
	declared := &workflow.Task{Name: b.name(task), Program: program}
	return declared, declared.CheckFiles()
}

// filesOf is declaredFiles, with the uploads in place of the inputs that they are for.
func (b *Bag) filesOf(task int) (*workflow.Task, error) {
	declared, err := b.declaredFiles(task)
	if err != nil {
		return nil, err
	}
	var inputs []agreement.InputFile
	for _, input := range declared.Program.Inputs {
		if !input.AwaitsUpload() {
			input.Sole = false // it is the same file for all tasks
			inputs = append(inputs, input)
			continue
		}
		for _, upload := range b.uploadsAt(input.Path) {
			upload.Sole = b.takers[input.Path] == 1 && b.equals[upload.SHA256] == 1 && !b.Compare
			inputs = append(inputs, upload)
		}
	}
	declared.Program.Inputs = inputs
	return declared, nil
}

// uploadsAt returns the upload that has a path, or those in the folder there.
func (b *Bag) uploadsAt(path string) []agreement.InputFile {
	search := func(path string) (int, bool) {
		return slices.BinarySearchFunc(b.Uploads, path, func(upload agreement.InputFile, path string) int {
			return strings.Compare(upload.Path, path)
		})
	}
	if i, found := search(path); found {
		return b.Uploads[i : i+1]
	}
	first, _ := search(path + "/")
	end, _ := search(path + "0") // the character after the slash
	return b.Uploads[first:end]
}

// awaited returns the paths of the inputs that have no upload, in order.
func (b *Bag) awaited() []string {
	paths := slices.Sorted(maps.Keys(b.takers))
	return slices.DeleteFunc(paths, func(path string) bool { return len(b.uploadsAt(path)) > 0 })
}

// whole returns one task that stands for all, in what their files ask of the service and of the sites.
// It has the first task's program, with every upload as an input.
func (b *Bag) whole() *workflow.Task {
	program, _ := b.program(0) // Read has tried it
	program.Inputs = slices.DeleteFunc(program.Inputs, agreement.InputFile.AwaitsUpload)
	if len(b.takers) > 0 {
		program.Inputs = append(program.Inputs, b.Uploads...)
	}
	return &workflow.Task{Name: b.Name, Program: program, Sites: b.Sites, NotBefore: b.NotBefore, Fixed: 1}
}

// keepTo takes over the sites and the earliest start that the whole's files allow.
func (b *Bag) keepTo(whole *workflow.Task) {
	b.Sites = whole.Sites
	b.NotBefore = whole.NotBefore
}

// checksums returns those of all uploads that the tasks need.
func (b *Bag) checksums() []string {
	var all []string
	for _, input := range b.whole().Program.Inputs {
		if input.SHA256 != "" {
			all = append(all, input.SHA256)
		}
	}
	return all
}

// AttachUploads gives a bag's offer the checksums of its tasks' inputs. For the path of an input, find returns
// the file, or the files in the folder, or why it cannot. What is wrong with the offer is left for its quote to say.
func AttachUploads(offer *agreement.Document, find func(path string) ([]agreement.InputFile, error)) (*agreement.Document, error) {
	awaited := awaitedBy(offer)
	if len(awaited) == 0 {
		return offer, nil
	}
	draft := offer.Draft()
	term := agreement.BagTerm(draft.Terms())
	terms := term.Bag()
	listed := map[string]bool{}
	for _, upload := range terms.Uploads {
		listed[upload.Path] = true
	}
	for _, path := range awaited {
		found, err := find(path)
		if err != nil {
			return nil, agreement.Invalid.Because("the bag", err)
		}
		for _, upload := range found {
			if !listed[upload.Path] {
				listed[upload.Path] = true
				terms.Uploads = append(terms.Uploads, upload)
			}
		}
		if len(listed) > maxUploads {
			return nil, agreement.TooLarge.In("the bag", "its tasks have more than %d input files together: put them in archives", maxUploads)
		}
	}
	draft.SetBag(term.Service, terms)
	return draft.Offer()
}

// maxUploads is about as many as fit in an offer.
const maxUploads = 100_000

func awaitedBy(offer *agreement.Document) []string {
	b, err := Read(offer)
	if err != nil {
		return nil
	}
	return b.awaited()
}

// checkUploads refuses a bag that does not say where each input comes from.
func (b *Bag) checkUploads() error {
	awaited := b.awaited()
	if len(awaited) == 0 {
		return nil
	}
	const advice = "book with the command line, which uploads it, or upload it and list it under the bag's uploads"
	return agreement.Invalid.In("the bag", "its input %.60q has not been uploaded: %s", awaited[0], advice)
}
