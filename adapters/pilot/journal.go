// Package pilot runs many short programs in one batch job, which is called a pilot.
//
// A Desk, on the machine that submits jobs, appends orders to a file in the user's work folder.
// The pilot reads them on its node, has supervisors run the programs, and appends news to
// another file. Each file has one writer and is opened anew for each use, which is all that
// NFS needs. The node need not reach the service, and either end may restart at any time.
//
// The files are all that is known of a run. They are the user's, and are touched only as the user.
package pilot

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters"
)

// The files in a pilot's folder.
const (
	ordersFile = "orders"
	newsFile   = "news"
)

// Job is a pilot's batch job. It has been submitted by the time that a Desk notes it.
type Job struct {
	Reservation string `json:"reservation"`
	Host        string `json:"host"`
	// Lanes is how many programs it has cores for.
	Lanes int `json:"lanes"`
	// Until, if set, is the latest deadline that its time limit allows.
	Until int64 `json:"until,omitzero"`
}

// order is a line that a Desk writes. It has a Job, a Run, an Ended, or a Key with what is to be done.
type order struct {
	Job *Job          `json:"job,omitzero"`
	Run *adapters.Run `json:"run,omitzero"`
	// Ended says that the pilot's job is over, and what that means for the runs that are not.
	Ended *adapters.Progress `json:"ended,omitzero"`

	Key      string `json:"key,omitzero"`
	Deadline int64  `json:"deadline,omitzero"`
	Cancel   bool   `json:"cancel,omitzero"`
	// Withdrawn says that the run was cancelled before any pilot took it.
	Withdrawn bool `json:"withdrawn,omitzero"`
}

// news is a line that a pilot writes: of itself or, with a Key, of a run that has begun or has its Result.
type news struct {
	State  state              `json:"state,omitzero"`
	Key    string             `json:"key,omitzero"`
	Result *adapters.Progress `json:"result,omitzero"`
}

// state is what a pilot has last said of itself. It is empty until the pilot starts.
type state string

const (
	open   state = "open"
	closed state = "closed" // it begins no more runs
	unfit  state = "unfit"  // its node cannot run Parley's binary
)

// longestLine is more than any order needs.
const longestLine = 16 << 20

// journal is a file of JSON lines that only grows.
type journal[Line any] struct {
	path   string
	offset int64 // of the first line that has not been read
}

func ordersIn(folder string) *journal[order] {
	return &journal[order]{path: filepath.Join(folder, ordersFile)}
}

func newsIn(folder string) *journal[news] {
	return &journal[news]{path: filepath.Join(folder, newsFile)}
}

// open refuses a pipe or a device, which a program could have put in the file's place.
func (j *journal[Line]) open(flag int) (file *os.File, size int64, err error) {
	file, err = os.OpenFile(j.path, flag|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", j.path)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// append starts with a line break, which ends any line that a crash has cut short.
func (j *journal[Line]) append(lines ...Line) error {
	text := []byte("\n")
	for _, line := range lines {
		encoded, err := json.Marshal(line)
		if err != nil {
			return err
		}
		text = append(append(text, encoded...), '\n')
	}
	file, _, err := j.open(os.O_WRONLY | os.O_APPEND | os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// read visits the whole lines that have been added since the last call. It passes over one that was cut short.
func (j *journal[Line]) read(visit func(Line)) error {
	file, size, err := j.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if size <= j.offset {
		return nil
	}
	lines := bufio.NewScanner(io.NewSectionReader(file, j.offset, size-j.offset))
	lines.Buffer(nil, longestLine)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		const moreMayCome = false
		length, line, err := bufio.ScanLines(data, moreMayCome)
		j.offset += int64(length)
		return length, line, err
	})
	for lines.Scan() {
		var line Line
		if len(lines.Bytes()) > 0 && json.Unmarshal(lines.Bytes(), &line) == nil {
			visit(line)
		}
	}
	return lines.Err()
}
