package agreement

import (
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// SetTemplate moves the offer to another template.
func (d *Draft) SetTemplate(id string) {
	xmltree.SetText(WSAG.Ensure(d.root, "Context", "TemplateId"), id)
	WSAG.Remove(WSAG.Find(d.root, "Context"), "TemplateName")
}

// SetExpiration says when the agreement expires. The zero time means never.
func (d *Draft) SetExpiration(at xsd.DateTime) {
	if at.IsZero() {
		WSAG.Remove(WSAG.Find(d.root, "Context"), "ExpirationTime")
	} else {
		xmltree.SetText(WSAG.Ensure(d.root, "Context", "ExpirationTime"), at.String())
	}
}

// SetLeases keeps the tasks within their client's leases, or out of them.
func (d *Draft) SetLeases(use Leases) {
	xmltree.SetText(Parley.Ensure(WSAG.Ensure(d.root, "Context"), "Leases"), string(use))
}

// SetEffort says how hard to search for a plan.
func (d *Draft) SetEffort(name string) {
	xmltree.SetText(Parley.Ensure(WSAG.Ensure(d.root, "Context"), "Effort"), name)
}
