package system

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

var binary string

// testsAtOnce is the default of -parallel. These tests mostly wait for clocks and
// daemons, so more of them can run at once than there are cores.
const testsAtOnce = 10

func TestMain(m *testing.M) {
	// The command line is parsed later, and so can still override this.
	if err := flag.Set("test.parallel", strconv.Itoa(testsAtOnce)); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "parley-system-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "parley")
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-o", binary, testenv.Root("cmd", "parley")).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
	if sharedChromium.stop != nil {
		sharedChromium.stop()
	}
}

// service is a running "parley serve".
type service struct {
	t               testing.TB
	dir, url, token string
	process         *exec.Cmd
	env             []string     // more variables for its commands
	serveEnv        []string     // more variables for the service itself
	web             *http.Client // if it has TLS
}

// serve starts the service with a configuration that lacks only listen and data.
func serve(t testing.TB, config string) *service {
	t.Helper()
	s := configure(t, config)
	s.start()
	return s
}

// configure returns a service that has not been started.
func configure(t testing.TB, config string) *service {
	t.Helper()
	address := testenv.FreeAddress(t)
	s := &service{t: t, dir: t.TempDir(), url: "http://" + address}
	testenv.Write(t, s.dir, "parley.yaml", fmt.Sprintf("listen: %s\ndata: data\n%s", address, config))
	t.Cleanup(func() {
		if s.process == nil {
			return
		}
		s.kill()
		if t.Failed() {
			t.Logf("the service's log:\n%s", testenv.Read(t, filepath.Join(s.dir, "log")))
		}
	})
	return s
}

func (s *service) configFile() string { return filepath.Join(s.dir, "parley.yaml") }

func (s *service) start() {
	s.t.Helper()
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	s.process = exec.CommandContext(s.t.Context(), binary, "serve", "--config", s.configFile())
	s.process.Env = append(os.Environ(), s.serveEnv...)
	s.process.Stderr = log
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.awaitReady()
	if s.token == "" {
		s.token = strings.TrimSpace(string(testenv.Read(s.t, filepath.Join(s.dir, "data", "admin.token"))))
	}
}

func (s *service) awaitReady() {
	s.t.Helper()
	testenv.Eventually(s.t, "the service is ready", func() bool {
		status, _ := s.call("GET", "/readyz", "")
		return status == http.StatusOK
	})
}

// kill is kill -9.
func (s *service) kill() {
	_ = s.process.Process.Kill() // it may have been killed already
	_ = s.process.Wait()
}

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// call returns a status of zero if there is no answer. A header is "Name:value".
func (s *service) call(method, path, body string, headers ...string) (int, []byte) {
	return s.callWithin(time.Hour, method, path, body, headers...)
}

func (s *service) callWithin(patience time.Duration, method, path, body string, headers ...string) (int, []byte) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return 0, []byte(err.Error())
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, value)
	}
	response, err := cmp.Or(s.web, web).Do(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, []byte(err.Error())
	}
	return response.StatusCode, answer
}

func (s *service) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), binary, args...)
	cmd.Env = append(os.Environ(), "PARLEY_URL="+s.url, "PARLEY_TOKEN="+s.token)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// run runs the command line, and returns all that it printed and its exit status.
func (s *service) run(args ...string) (string, int) {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(out), exit.ExitCode()
	} else if err != nil {
		s.t.Fatal(err)
	}
	return string(out), 0
}

// status runs a command that must print an agreement.
func (s *service) status(args ...string) api.Status {
	s.t.Helper()
	return output[api.Status](s, args...)
}

func output[T any](s *service, args ...string) T {
	s.t.Helper()
	var complaints bytes.Buffer
	cmd := s.command(append([]string{"--json"}, args...)...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	var value T
	if err == nil {
		err = json.Unmarshal(out, &value)
	}
	if err != nil {
		s.t.Fatalf("parley %v: %v\n%s", args, err, &complaints)
	}
	return value
}

// as returns the service as a new client sees it.
func (s *service) as(client string) *service {
	s.t.Helper()
	other := *s
	token, _ := s.run("token", "create", client)
	other.token = strings.TrimSpace(token)
	return &other
}
