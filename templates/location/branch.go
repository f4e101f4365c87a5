package location

import (
	"maps"
	"regexp"
	"strings"

	"parley.example/parley/agreement/xmltree"
)

// Branch describes one alternative of a union of paths, as far as is known without evaluating it.
type Branch struct {
	// Root is the name that the root element must have, if the branch gives one.
	Root xmltree.Name
	// Steps has the name of each step. A step that is not a plain name has the zero Name.
	Steps []xmltree.Name
	// Scope is the branch up to its last predicate, or nil if it has none.
	Scope *Path
}

var plainStep = regexp.MustCompile(`^(?:child::)?(?:([\pL_][\pL\pN_.-]*):)?([\pL_][\pL\pN_.-]*|\*)\s*(?:\[|$)`)

// Branches takes the path apart.
func (p *Path) Branches() []Branch {
	var branches []Branch
	sides, _ := split(p.source, '|')
	for _, side := range sides {
		var b Branch
		steps, _ := split(side, '/')
		for _, step := range steps {
			var name xmltree.Name
			if parts := plainStep.FindStringSubmatch(step); parts != nil && parts[2] != "*" {
				name = xmltree.Name{Space: p.namespaces[parts[1]], Local: parts[2]}
			}
			b.Steps = append(b.Steps, name)
		}
		b.Root = b.Steps[0]
		if len(steps) > 1 && (steps[0] == "" || steps[0] == "$this") {
			b.Root = b.Steps[1]
		}
		if end := strings.LastIndexByte(side, ']'); end >= 0 {
			b.Scope, _ = compile(side[:end+1], maps.Clone(p.namespaces), nil) // if it is no path on its own, there is no scope
		}
		branches = append(branches, b)
	}
	return branches
}

// split cuts text at each separator that is outside brackets and quotes, and
// reports whether those pair up.
func split(text string, separator rune) (parts []string, balanced bool) {
	var quote rune
	depth := 0
	from := 0
	for i, r := range text {
		switch {
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '\'' || r == '"':
			quote = r
		case r == '(' || r == '[':
			depth++
		case r == ')' || r == ']':
			depth--
			if depth < 0 {
				return nil, false
			}
		case r == separator && depth == 0:
			parts = append(parts, strings.TrimSpace(text[from:i]))
			from = i + 1
		}
	}
	return append(parts, strings.TrimSpace(text[from:])), depth == 0 && quote == 0
}
