package agreement

// vocabulary is the productions of Parley's own terms. terms.xsd says the same
// to other programs.
var vocabulary = map[string]string{
	"Resource": "@name#token @amount#nonNegativeInteger",
	"Runtime":  "@seconds#nonNegativeInteger @site?#token",
	"After":    "@service#token @gap?#duration @bytes?#nonNegativeInteger",
	"Together": "",
	"Window":   "@notBefore?#dateTime @deadline?#dateTime",
	"Note":     "#string",
	"Text":     "#string",
	"Content":  "any",
}
