package adapters

import (
	"context"
	"io"
	"time"

	"parley.example/parley/agreement"
)

// Folders is an Executor that moves declared files in and out of its tasks' folders, as their users.
// A task's folder is its program's working directory.
type Folders interface {
	// UseFolder does one thing in a run's folder, and may be repeated. Of the run's Program it needs
	// only the Directory. An error that wraps ErrStaging would come again; any other may pass.
	UseFolder(ctx context.Context, r *Run, request FolderRequest, stream Stream) (FolderResponse, error)
	// AllowsRclone reports whether the site's admin lets rclone be run for its users.
	AllowsRclone() bool
}

// Stream carries the content of a request's files, one after the other, each from its Offset.
// ReceiveFiles reads In, and SendFiles writes to Out.
type Stream struct {
	In  io.Reader
	Out io.Writer
}

// FolderOp is something that is done in a task's folder.
type FolderOp string

// Before a run, the service asks which files are missing at the site, has the site receive
// those, and has all inputs placed. After it, the service lists the outputs, and has some sent.
const (
	// InspectFiles answers with the Offset that each of the Files has reached at the site.
	// Those that are not yet whole and verified have no SHA256 in the answer.
	InspectFiles FolderOp = "inspect"
	// ReceiveFiles takes in the Files, which the agreement's tasks at the site then share.
	ReceiveFiles FolderOp = "receive"
	// PlaceInputs puts the Inputs in the folder, once for each key of a run.
	PlaceInputs FolderOp = "place"
	// ListOutputs answers with the files that the Outputs consist of, and copies those that have a To.
	ListOutputs FolderOp = "list"
	// SendFiles sends the Files, and answers with the CRC32C of each.
	SendFiles FolderOp = "send"
	// DiscardTasks deletes the copies of the inputs of the Tasks, which the run's agreement no longer has, and those of
	// that agreement's records and received files that have not changed for Age seconds. What programs wrote stays.
	DiscardTasks FolderOp = "discard"
)

// FolderRequest is a FolderOp with its arguments.
type FolderRequest struct {
	Op      FolderOp               `json:"op"`
	Files   []File                 `json:"files,omitempty"`
	Inputs  []Input                `json:"inputs,omitempty"`
	Outputs []agreement.OutputFile `json:"outputs,omitempty"`
	Tasks   []string               `json:"tasks,omitempty"`
	Age     int64                  `json:"age,omitzero"`
}

// Cutoff returns the time that lies Age seconds back, by the site's own clock.
func (r FolderRequest) Cutoff() time.Time { return time.Unix(time.Now().Unix()-r.Age, 0) }

// FolderResponse answers a FolderRequest.
type FolderResponse struct {
	Files []File `json:"files,omitempty"`
	// Placed answers InspectFiles if the run has its inputs already.
	Placed bool `json:"placed,omitzero"`
	// Folder answers ListOutputs with the folder's path at the site.
	Folder string `json:"folder,omitempty"`
}

// File is a regular file. In a task's folder it is known by its Path, and on its way there by its SHA256.
type File struct {
	Path       string `json:"path,omitempty"`
	SHA256     string `json:"sha256,omitempty"`
	Bytes      int64  `json:"bytes"`
	Executable bool   `json:"executable,omitzero"`
	Modified   int64  `json:"modified,omitzero"` // in Unix nanoseconds
	// CRC32C is in hexadecimal. An output has it once its site has sent it, and a receiver then checks only that.
	CRC32C string `json:"crc32c,omitempty"`
	// Offset is how many of its bytes the receiver has.
	Offset int64 `json:"offset,omitzero"`
}

// Input is something to put in a task's folder. It comes from an rclone Remote, from
// the folder of another Task at the site, or else from the received file with its SHA256.
type Input struct {
	File
	Remote string `json:"remote,omitempty"`
	Task   string `json:"task,omitempty"`
	// Directory is that of the other task's program.
	Directory string `json:"directory,omitempty"`
	// Sole is set if no other task needs the received file, which is then moved instead of copied.
	Sole bool `json:"sole,omitzero"`
}
