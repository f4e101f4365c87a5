package service

import (
	"cmp"
	"fmt"
	"slices"

	"parley.example/parley/registry/ontology"
)

// Annotations is an annotation file.
type Annotations struct {
	// Ontology, if set, is the namespace from which classes are suggested.
	Ontology string       `json:"ontology,omitempty"`
	Parts    []Annotation `json:"parts"`
}

// Annotation says what a part of a message means.
type Annotation struct {
	Message     string         `json:"message"`
	Part        string         `json:"part"`
	Description string         `json:"description,omitempty"`
	Type        ontology.Class `json:"type,omitempty"`
	Suggestions []Suggestion   `json:"suggestions,omitempty"` // best first

	schemaType string
}

// leastScore is the lowest score at which a suggestion is taken without asking.
const leastScore = 0.3

// Annotate returns an annotation for each part: the given one, completed with
// the best suggestion if that is good enough.
func (d *Description) Annotate(given Annotations, h *ontology.Hierarchy) (Annotations, error) {
	parts := slices.Clone(d.Parts)
	for _, a := range given.Parts {
		at := d.find(a.Message, a.Part)
		if at < 0 {
			return given, fmt.Errorf("no operation of the WSDL has a part %.80q in a message %.80q", a.Part, a.Message)
		}
		parts[at].Description = cmp.Or(a.Description, parts[at].Description)
		if a.Type != "" {
			var err error
			parts[at].Type, err = h.Resolve(a.Type)
			if err != nil {
				return given, fmt.Errorf("part %s of %s: %w", a.Part, a.Message, err)
			}
		}
	}
	var words *lexicon
	for i := range parts {
		if a := &parts[i]; a.Type == "" {
			if words == nil {
				words = newLexicon(h, given.Ontology)
			}
			a.Suggestions = words.suggest(a)
			if len(a.Suggestions) > 0 && a.Suggestions[0].Score >= leastScore {
				a.Type = a.Suggestions[0].Type
			}
		}
	}
	return Annotations{given.Ontology, parts}, nil
}

// Profile returns the service's operations. It fails if any part is left without a type.
func (d *Description) Profile(given Annotations, h *ontology.Hierarchy) ([]Operation, error) {
	annotated, err := d.Annotate(given, h)
	if err != nil {
		return nil, err
	}
	profile := make([]Operation, len(d.operations))
	for i, s := range d.operations {
		var types [2][]ontology.Class
		for side, parts := range s.parts {
			for _, at := range parts {
				a := annotated.Parts[at]
				if a.Type == "" {
					return nil, fmt.Errorf("no type clearly suits part %.80q of %.80q: give it one in an annotation file, which \"parley registry annotate\" writes", a.Part, a.Message)
				}
				types[side] = append(types[side], a.Type)
			}
		}
		profile[i] = Operation{s.name, types[0], types[1]}
	}
	return profile, nil
}
