// Package testenv finds and starts what tests need from outside the project. A
// test whose need is not met is skipped or, with PARLEY_TEST_ALL=1, fails.
package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
)

// Lacking ends a test that cannot run here.
func Lacking(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("PARLEY_TEST_ALL") == "1" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Root returns a path under the root of the project.
func Root(path ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, path...)...)
}

// Shared returns a path in the reference data, which lies beside the project.
func Shared(t testing.TB, path string) string {
	t.Helper()
	if _, err := os.Stat(Root("..", "shared", "schemas")); err != nil {
		Lacking(t, "the reference data is not in ../shared")
	}
	return Root("..", "shared", path)
}

// SharedFiles returns the files in the reference data that match the patterns.
func SharedFiles(t testing.TB, patterns ...string) []string {
	t.Helper()
	var all []string
	for _, pattern := range patterns {
		found, err := filepath.Glob(Shared(t, pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		all = append(all, found...)
	}
	return all
}

// Read returns the content of a file.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Write makes a file in dir, and returns its path.
func Write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Program returns the path of a program, which may be one for admins.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Lacking(t, "%s is not installed", name)
	return ""
}

// The ports that FreeAddress hands out. They lie below the range from which systems
// pick the ports of outgoing connections, which could take a restarting service's port.
const (
	firstPort = 30_000
	portCount = 2_700
)

// The search starts at random, since the tests of several packages run at once.
var (
	portOffset = rand.IntN(portCount)
	portsTried atomic.Int64
)

// FreeAddress returns a loopback address at which nothing listens, and which no
// other test of this process has been given lately.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range portCount {
		port := firstPort + (portOffset+int(portsTried.Add(1)))%portCount
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			defer listener.Close()
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Validate checks documents against the standards' schemas and Parley's own,
// with xmllint.
func Validate(t testing.TB, documents ...[]byte) error {
	t.Helper()
	xmllint := Program(t, "xmllint")
	schemas := Shared(t, "schemas")
	dir := t.TempDir()
	args := []string{"--nonet", "--noout", "--schema", Write(t, dir, "both.xsd", fmt.Sprintf(
		`<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
		<xs:import namespace="http://schemas.ggf.org/graap/2007/03/ws-agreement" schemaLocation="%s/all.xsd"/>
		<xs:import namespace="urn:parley:terms:1" schemaLocation="%s"/></xs:schema>`, schemas, Root("agreement", "terms.xsd")))}
	for i, document := range documents {
		args = append(args, Write(t, dir, fmt.Sprint(i, ".xml"), string(document)))
	}
	cmd := exec.CommandContext(t.Context(), xmllint, args...)
	cmd.Env = append(os.Environ(), "XML_CATALOG_FILES="+filepath.Join(schemas, "catalog.xml"))
	out, err := cmd.CombinedOutput()
	if err == nil {
		return nil
	}
	var complaints []string
	for line := range strings.Lines(string(out)) {
		if !strings.Contains(line, "Skipping import") && !strings.HasSuffix(line, " validates\n") {
			complaints = append(complaints, line)
		}
	}
	return fmt.Errorf("xmllint: %w\n%s", err, strings.Join(complaints, ""))
}

// OpenDir returns a folder that lasts until the test ends, and that every account may enter.
func OpenDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "parley") //nolint:usetesting // only its owner may enter a test's own
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Log(err)
		}
	})
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}
