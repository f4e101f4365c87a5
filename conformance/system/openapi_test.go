package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oapi-codegen/oapi-codegen/v2/pkg/codegen"
	_ "github.com/oapi-codegen/runtime" // the generated client imports it

	"parley.example/parley/internal/testenv"
)

func TestAClientGeneratedFromOpenAPIBooksWaitsAndFetches(t *testing.T) {
	t.Parallel()
	s := serve(t, "sites: [{name: here, nodes: 2, execute: [admin]}]")
	_, served := s.call("GET", "/v1/openapi.json", "")
	description, err := openapi3.NewLoader().LoadFromData(served)
	if err != nil {
		t.Fatal(err)
	}
	client, err := codegen.Generate(description, codegen.Configuration{PackageName: "main", Generate: codegen.GenerateOptions{Client: true, Models: true}})
	if err != nil {
		t.Fatal(err)
	}
	// The overlay puts the client beside the program that uses it, without writing there.
	beside, err := filepath.Abs("testdata/generated/client.go")
	if err != nil {
		t.Fatal(err)
	}
	overlay := testenv.Write(t, s.dir, "overlay.json", fmt.Sprintf(`{"Replace": {%q: %q}}`, beside, testenv.Write(t, s.dir, "client.go", client)))
	program := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlay, "./testdata/generated", s.url, s.token)
	program.Env = append(os.Environ(), "CGO_ENABLED=0")
	printed, err := program.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	expect(t, "what it fetched", string(printed), "HELLO\n")
}
