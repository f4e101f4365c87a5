package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/go-json-experiment/json"

	"parley.example/parley/internal/app"
)

// Service is a running Parley, as the load generator calls it.
type Service struct {
	URL, Token string
	data       string // its folder, if it was started here
	pid        int
}

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxUnderWay}}

// call sends a request and reads the whole answer, which is in XML where the
// service has a choice. Unlike the client library it never tries again.
func (s Service) call(ctx context.Context, method, path string, body []byte) (http.Header, error) {
	header, _, err := s.exchange(ctx, method, path, http.Header{}, body)
	return header, err
}

func (s Service) exchange(ctx context.Context, method, path string, header http.Header, body []byte) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header = header
	request.Header.Set("Authorization", "Bearer "+s.Token)
	response, err := web.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return response.Header, answer, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.Header, answer, fmt.Errorf("%s %s: %s: %.400s", method, path, response.Status, answer)
	}
	return response.Header, answer, nil
}

// withService runs a parley binary on a temporary folder and a free port for as
// long as use takes, and returns its peak resident size in bytes.
func withService(ctx context.Context, binary, sites string, use func(Service) error) (peak int64, err error) {
	dir, err := os.MkdirTemp("", "parley-bench-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	config := filepath.Join(dir, "parley.yaml")
	if err := os.WriteFile(config, []byte("listen: 127.0.0.1:0\ndata: data\nsites: "+sites), 0o600); err != nil {
		return 0, err
	}
	process := exec.CommandContext(ctx, binary, "serve", "--json", "--config", config)
	log, err := process.StderrPipe()
	if err != nil {
		return 0, err
	}
	if err := process.Start(); err != nil {
		return 0, err
	}
	s, err := awaitService(log, filepath.Join(dir, "data"))
	s.pid = process.Process.Pid
	if err == nil {
		err = use(s)
	}
	_ = process.Process.Kill() // it may have ended already
	_ = process.Wait()         // which reports the kill
	if usage, ok := process.ProcessState.SysUsage().(*syscall.Rusage); ok {
		peak = usage.Maxrss
		if runtime.GOOS != "darwin" {
			peak *= 1024
		}
	}
	return peak, err
}

// awaitService reads the service's log until it says where it listens.
func awaitService(log io.Reader, data string) (Service, error) {
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		var entry struct {
			URL string `json:"url"`
		}
		if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.URL != "" {
			go func() { _, _ = io.Copy(io.Discard, log) }() // a full pipe would stall the service
			token, err := app.ReadToken(app.TokenFile(data))
			return Service{URL: entry.URL, Token: token, data: data}, err
		}
	}
	return Service{}, fmt.Errorf("the service did not start: %s", last)
}
