package templates

import (
	"fmt"

	"parley.example/parley/agreement"
)

// Simple returns a template with one service, some guarantees and no constraints.
// Its arguments are taken as XML, in which the prefixes wsag and p are declared.
func Simple(id, service, description, guarantees string) []byte {
	return fmt.Appendf(nil, `<?xml version="1.0" encoding="UTF-8"?>
<wsag:Template xmlns:wsag=%[1]q xmlns:p=%[2]q wsag:TemplateId="%[3]s">
  <wsag:Name>%[3]s</wsag:Name>
  <wsag:Context>
    <wsag:ServiceProvider>AgreementResponder</wsag:ServiceProvider>
    <wsag:TemplateId>%[3]s</wsag:TemplateId>
    <wsag:TemplateName>%[3]s</wsag:TemplateName>
  </wsag:Context>
  <wsag:Terms>
    <wsag:All>
      <wsag:ServiceDescriptionTerm wsag:Name="%[4]s" wsag:ServiceName="%[4]s">
        %[5]s
      </wsag:ServiceDescriptionTerm>%[6]s
    </wsag:All>
  </wsag:Terms>
  <wsag:CreationConstraints/>
</wsag:Template>
`, agreement.WSAG.URI, agreement.Parley.URI, id, service, description, guarantees)
}
