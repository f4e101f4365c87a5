package registry

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"parley.example/parley/agreement"
	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/service"
)

// Limits on a profile.
const maxOperations, maxParameters = 2000, 100

// Annotate returns the annotation file of a service's WSDL, with ranked
// suggestions for the parts that the given one leaves without a type.
func (r *Registry) Annotate(wsdl string, given service.Annotations) (service.Annotations, error) {
	d, err := service.ReadWSDL([]byte(wsdl))
	if err != nil {
		return given, agreement.Malformed.In("wsdl", "%v", err)
	}
	given, err = d.Annotate(given, r.classes.Load())
	if err != nil {
		return given, agreement.Invalid.In("annotations", "%v", err)
	}
	return given, nil
}

// completeProfile turns a WSDL into operations, and checks those.
func (a *Advertisement) completeProfile(h *ontology.Hierarchy) (err error) {
	switch described := a.WSDL != "" || len(a.Operations) > 0; {
	case described && a.Kind != Service && a.Kind != Application:
		return agreement.Invalid.In("kind", "only a service or an application has a wsdl or operations")
	case !described && a.Kind == Service, a.WSDL != "" && len(a.Operations) > 0, len(a.Operations) > maxOperations:
		return agreement.Invalid.Fault("a service needs either a wsdl or 1 to %d operations", maxOperations)
	case a.WSDL != "":
		d, err := service.ReadWSDL([]byte(a.WSDL))
		if err != nil {
			return agreement.Malformed.In("wsdl", "%v", err)
		}
		a.Operations, err = d.Profile(a.Annotations, h)
		if err != nil {
			return agreement.Invalid.In("annotations", "%v", err)
		}
		a.Name = cmp.Or(a.Name, d.Name)
		a.URL = cmp.Or(a.URL, d.URL)
		a.Description = cmp.Or(a.Description, fmt.Sprintf("%.*s", maxText/utf8.UTFMax, d.Documentation))
	}
	a.WSDL = ""
	a.Annotations = service.Annotations{}
	a.Operations = slices.Clone(a.Operations)
	for i := range a.Operations {
		op := &a.Operations[i]
		op.Inputs, op.Outputs, err = resolveSignature(h, op.Inputs, op.Outputs)
		if err != nil {
			return err
		}
	}
	return nil
}

func resolveSignature(h *ontology.Hierarchy, inputs, outputs []ontology.Class) (_, _ []ontology.Class, err error) {
	all := slices.Concat(inputs, outputs)
	if len(all) > maxParameters {
		return nil, nil, agreement.TooLarge.Fault("an operation may have %d inputs and outputs", maxParameters)
	}
	for i := range all {
		all[i], err = h.Resolve(all[i])
		if err != nil {
			return nil, nil, agreement.Invalid.Fault("%v", err)
		}
	}
	return all[:len(inputs)], all[len(inputs):], nil
}
