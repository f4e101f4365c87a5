package importer_test

import (
	"strings"
	"testing"
)

func TestAWrongFieldIsRefusedWithItsLine(t *testing.T) {
	for document, want := range map[string]string{
		"tasks:\n  - name: a\n\n    Cores: 2":                                 `line 4: tasks/0/Cores: there is no such field; did you mean "cores"?`,
		"tasks:\r\n  - name: a\r\n    not-before: x":                          `line 3: tasks/0/not-before: there is no such field; did you mean "not_before"?`,
		"tasks:\n  - name: a\n  - name: b\n    cores: many":                   `line 4: tasks/1/cores: `,
		"tasks:\n  - name: a\n    after:\n      - b\n      - {taks: c}":       `line 5: tasks/0/after/1/taks: there is no such field; did you mean "task"?`,
		"tasks:\n  - <<: &base\n      seconds: 5\n      cpus: 2\n    name: a": `line 4: tasks/0/cpus: there is no such field; did you mean "cores"?`,
		"tasks:\n  - gpus: 2":                                                 `line 2: tasks/0/gpus: there is no such field; ask for GPUs as`,
		"tasks:\n  - budget: 2":                                               `it belongs at the top`,
		"name: a\ncores: 2":                                                   `line 2: cores: there is no such field at the top; it belongs in a task`,
		"name: a\ncolour: red":                                                `the fields here are name, template, not_before,`,
		"{\"tasks\": [\n {\"name\": \"a\",\n  \"runtmie\": 5\n }]}":           `line 3: tasks/0/runtmie: there is no such field; did you mean "runtime"?`,
		"{\"tasks\": [\n {\"name\": \"a\",\n  \"cores\": -1\n }]}":            `line 3: tasks/0/cores: -1 is negative`,
		"{\"tasks\": [\n {\"name\": \"a\",\n  \"cores\": []\n }]}":            `line 3: tasks/0/cores: `,
		"{\"tasks\": [\n {\"name\": \"a\",\n  \"sites\": \"x\"\n }]}":         `line 3: tasks/0/sites: it cannot be a string`,
	} {
		if _, _, err := read([]byte(document), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", document, err, want)
		}
	}
}
