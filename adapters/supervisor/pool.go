// Package supervisor runs programs on this machine so that they outlive whoever ordered
// them, run at most once, and end on time with all their children.
//
// A supervisor is a process that looks after one program at a time, and adopts all that
// program's orphans. Starting one takes far longer than a short program does, so a Pool
// uses each again. What a supervisor knows of a run is in the run's Folder, where a
// process that has restarted finds it.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/internal/cgroup"
)

// Order is what a supervisor is to run.
type Order struct {
	Folder    Folder
	Workspace workspace.Workspace
	// Group is the control group for the run's Share, if it is to have that.
	Group cgroup.Group `json:",omitzero"`
	// Parent, if set, is the process with which the run ends.
	Parent int `json:",omitzero"`
	// Log, if set, is the file for the log that the Folder would otherwise have.
	Log string `json:",omitzero"`
}

// reply is a supervisor's message. Each order gets one when it has been taken or refused.
// If it was taken, another follows with the result.
type reply struct {
	Taken   bool               `json:",omitzero"`
	Refusal string             `json:",omitzero"` // empty if the run had been started before
	Result  *adapters.Progress `json:",omitzero"`
}

// idleFor is how long a supervisor waits for another order.
const idleFor = 10 * time.Second

// Pool starts supervisors as they are needed. It is safe for concurrent use.
type Pool struct {
	// Command is a command that calls Serve.
	Command []string

	mu   sync.Mutex
	idle []*process // the latest to finish is last
}

// process is the pool's end of one supervisor.
type process struct {
	orders  io.WriteCloser
	replies *jsontext.Decoder
	retire  *time.Timer
}

// Start has a run started, unless it has been before. If it reports that this call started the run,
// ended is called once the run is over. The result is nil if the supervisor has died.
func (p *Pool) Start(order Order, ended func(result *adapters.Progress)) (started bool, err error) {
	supervisor, err := p.acquire()
	if err != nil {
		return false, err
	}
	answer, err := supervisor.order(order)
	if err != nil {
		supervisor.orders.Close()
		return false, fmt.Errorf("its supervisor did not answer: %w", err)
	}
	if !answer.Taken {
		p.release(supervisor)
		if answer.Refusal != "" {
			return false, errors.New(answer.Refusal)
		}
		return false, nil
	}
	go p.await(supervisor, ended)
	return true, nil
}

func (s *process) order(order Order) (answer reply, err error) {
	text, err := json.Marshal(order)
	if err != nil {
		return answer, err
	}
	if _, err := s.orders.Write(text); err != nil {
		return answer, err
	}
	return answer, json.UnmarshalDecode(s.replies, &answer)
}

func (p *Pool) await(supervisor *process, ended func(*adapters.Progress)) {
	var last reply
	if err := json.UnmarshalDecode(supervisor.replies, &last); err != nil {
		supervisor.orders.Close()
		ended(nil)
		return
	}
	p.release(supervisor)
	ended(last.Result)
}

func (p *Pool) acquire() (*process, error) {
	if supervisor := p.takeIdle(); supervisor != nil {
		return supervisor, nil
	}
	cmd := exec.CommandContext(context.Background(), p.Command[0], p.Command[1:]...)
	cmd.Env = []string{"GOMAXPROCS=1"} // it has little to do, and many may run
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	supervisor := &process{orders: orders, replies: jsontext.NewDecoder(replies)}
	go func() {
		_ = cmd.Wait() // its results are in their folders
		p.retire(supervisor)
	}()
	return supervisor, nil
}

func (p *Pool) takeIdle() *process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	supervisor := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	supervisor.retire.Stop()
	return supervisor
}

func (p *Pool) release(supervisor *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, supervisor)
	supervisor.retire = time.AfterFunc(idleFor, func() { p.retire(supervisor) })
}

// retire has a supervisor exit, unless it has just been given another order.
func (p *Pool) retire(supervisor *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, supervisor); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		supervisor.orders.Close()
	}
}
