package api

import (
	"strings"
	"time"
)

// Upload is how much the service has of a file that a client uploads.
type Upload struct {
	SHA256 string `json:"sha256"`
	// Received is how many bytes the service has. The upload goes on from there.
	Received int64 `json:"received"`
	// Complete is set once all of the file has arrived, with the right checksum.
	Complete bool `json:"complete"`
}

// File is a file that a task has made, and where it is.
type File struct {
	Task string `json:"task"`
	// Date is set if the task is one date of a series.
	Date string `json:"date,omitempty"`
	// Path starts from the task's folder.
	Path       string    `json:"path"`
	Bytes      int64     `json:"bytes"`
	Executable bool      `json:"executable,omitzero"`
	Made       time.Time `json:"made"`
	// SHA256 is known once the file has left its site.
	SHA256 string `json:"sha256,omitempty"`
	// Site is where the file was made, and Folder is the task's folder there. At a team, Host names the machine.
	Site   string `json:"site"`
	Host   string `json:"host,omitempty"`
	Folder string `json:"folder"`
	// Remote is the rclone path to which it was copied, if any.
	Remote string `json:"remote,omitempty"`
	// Kept is set if the service has a copy. If not, a download first has the site send it.
	Kept bool `json:"kept"`
	// KeptBytes is how much of the file the service has.
	KeptBytes int64 `json:"kept_bytes"`
}

// DateOf returns the date in the name of a series' task, as in "model@2031-03-03", or "" if there is none.
func DateOf(task string) string {
	at := strings.LastIndexByte(task, '@')
	if _, err := time.Parse(time.DateOnly, task[at+1:]); at < 0 || err != nil {
		return ""
	}
	return task[at+1:]
}
