package agreement

// vocabulary is the grammar of Parley's own terms, in the notation of productions. terms.xsd
// states the same grammar for other programs.
var vocabulary = map[string]string{
	"Resource": "@name#token @amount#nonNegativeInteger",
	"Runtime":  "@seconds#nonNegativeInteger @site?#token",
	"Script": "Text Signal? Option* @name#token @folder?#string @workFolder?#string @partition?#token @ranks?#positiveInteger " +
		"@ranksPerNode?#positiveInteger @coresPerRank?#positiveInteger @append?#boolean @pbs?#boolean @base64?#boolean",
	"Process":          "@cores#positiveInteger",
	"Signal":           "@name#token @seconds#nonNegativeInteger @shell?#boolean",
	"Option":           "#string",
	"After":            "@service#token @gap?#duration @bytes?#nonNegativeInteger @anyway?#boolean",
	"Input":            "@path#string @sha256?#token @bytes?#nonNegativeInteger @executable?#boolean @from?#string",
	"Output":           "@path#string @bytes?#nonNegativeInteger @to?#string",
	"Together":         "",
	"Window":           "@notBefore?#dateTime @deadline?#dateTime",
	"Repeat":           "@every#token @at#token @zone#token @count?#positiveInteger @skip?#boolean @within?#duration @ahead?#positiveInteger",
	"Occurrence":       "@task#token @notBefore?#dateTime @deadline?#dateTime @seconds?#positiveInteger @released?#boolean",
	"Flexible":         "",
	"Budget":           "@amount#money",
	"Retry":            "@times#nonNegativeInteger",
	"Overrun":          "@upTo#duration",
	"ReleaseWhenIdle":  "@after#duration",
	"Within":           "@bound#duration",
	"Standby":          "@quality?#nonNegativeInteger @redundancy?#token",
	"Bag":              "Range* Table? Input* @aim?#token @heuristic?#token @compare?#boolean @bestEffort?#boolean",
	"Range":            "@name#token @from#token @to#token @step?#token",
	"Table":            "#string",
	"Succeeded Failed": "@agreement#token",
	"Text":             "#string",
	"Content":          "any",
	"Effort":           "#token",
	"Leases":           "#token",
	"Order":            "#string",
	"Membership":       "#string",
	"Note":             "#string",
}
