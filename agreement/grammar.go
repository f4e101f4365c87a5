package agreement

import (
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// productions says what each element may hold, in the order of its schema.
//
//	Child      once; with ? optional, * any number, + at least one,
//	           and with ! supplied when it is missing
//	A|B        either, in any order
//	other      an element of another namespace
//	any        whatever the author likes
//	#type      text of a type in the valueTypes table
//	@name#type an attribute; @name?#type if optional; @other for foreign ones
var productions = map[xmltree.Namespace]map[string]string{
	WSAG: {
		"AgreementOffer Agreement": "Name? Context! Terms @AgreementId?#token",
		"Template":                 "Name? Context! Terms CreationConstraints! @AgreementId?#token @TemplateId?#token",
		"Context":                  "AgreementInitiator? AgreementResponder? ServiceProvider! ExpirationTime? TemplateId? TemplateName? other* @other",
		"Terms":                    "All?",
		"All ExactlyOne OneOrMore": "All|ExactlyOne|OneOrMore|ServiceDescriptionTerm|ServiceReference|ServiceProperties|GuaranteeTerm+",

		"ServiceDescriptionTerm ServiceReference": "other @Name#token @ServiceName#token",
		"ServiceProperties":                       "VariableSet @Name#token @ServiceName#token",
		"VariableSet":                             "Variable+",
		"Variable":                                "Location @Name?#token @Metric?#token",

		"GuaranteeTerm":         "ServiceScope* QualifyingCondition? ServiceLevelObjective BusinessValueList! @Name#token @Obligated?#party",
		"ServiceScope":          "other* @ServiceName?#token",
		"ServiceLevelObjective": "KPITarget|CustomServiceLevel",
		"KPITarget":             "KPIName CustomServiceLevel",
		"BusinessValueList":     "Importance? Penalty* Reward* Preference? CustomBusinessValue*",
		"Penalty Reward":        "AssessmentInterval ValueUnit? ValueExpression",
		"AssessmentInterval":    "TimeInterval|Count",
		"Preference":            "ServiceTermReference|Utility+",

		"CreationConstraints": "Item* Constraint*",
		"Item":                "Location ItemConstraint other* @Name?#token",
		"ItemConstraint":      "other*",

		"Name TemplateId TemplateName KPIName ValueUnit ServiceTermReference": "#token",
		"Location":        "#string",
		"ServiceProvider": "#role",
		"ExpirationTime":  "#dateTime",
		"Importance":      "#integer",
		"TimeInterval":    "#duration",
		"Count":           "#positiveInteger",
		"Utility":         "#double",

		"AgreementInitiator AgreementResponder QualifyingCondition CustomServiceLevel ValueExpression CustomBusinessValue Constraint": "any",
	},
	JSDL: {
		"JobDefinition":     "JobDescription other* @id?#NCName @other",
		"JobDescription":    "JobIdentification? Application? Resources? DataStaging* other* @other",
		"JobIdentification": "JobName? Description? JobAnnotation* JobProject* other* @other",
		"Application":       "ApplicationName? ApplicationVersion? Description? other* @other",
		"Resources": "CandidateHosts? FileSystem* ExclusiveExecution? OperatingSystem? CPUArchitecture? " +
			"IndividualCPUSpeed? IndividualCPUTime? IndividualCPUCount? IndividualNetworkBandwidth? " +
			"IndividualPhysicalMemory? IndividualVirtualMemory? IndividualDiskSpace? TotalCPUTime? TotalCPUCount? " +
			"TotalPhysicalMemory? TotalVirtualMemory? TotalDiskSpace? TotalResourceCount? other* @other",
		"CandidateHosts":      "HostName+",
		"FileSystem":          "FileSystemType? Description? MountPoint? DiskSpace? other* @name#NCName @other",
		"OperatingSystem":     "OperatingSystemType? OperatingSystemVersion? Description? other* @other",
		"OperatingSystemType": "OperatingSystemName other* @other",
		"CPUArchitecture":     "CPUArchitectureName other* @other",
		"DataStaging":         "FileName FilesystemName? CreationFlag! DeleteOnTermination? Source? Target? other* @name?#NCName @other",
		"Source Target":       "URI? other* @other",

		"IndividualCPUSpeed IndividualCPUTime IndividualCPUCount IndividualNetworkBandwidth IndividualPhysicalMemory " +
			"IndividualVirtualMemory IndividualDiskSpace TotalCPUTime TotalCPUCount TotalPhysicalMemory TotalVirtualMemory " +
			"TotalDiskSpace TotalResourceCount DiskSpace": "UpperBoundedRange? LowerBoundedRange? Exact* Range* @other",
		"Range": "LowerBound UpperBound @other",
		"Exact": "#double @epsilon?#double @other",
		"UpperBoundedRange LowerBoundedRange LowerBound UpperBound": "#double @exclusiveBound?#boolean @other",

		"JobName JobProject ApplicationName ApplicationVersion HostName MountPoint FileName URI " +
			"OperatingSystemName OperatingSystemVersion CPUArchitectureName FileSystemType": "#token",
		"Description JobAnnotation":              "#string",
		"FilesystemName":                         "#NCName",
		"CreationFlag":                           "#creationFlag",
		"ExclusiveExecution DeleteOnTermination": "#boolean",
	},
	POSIX: {
		"POSIXApplication": "Executable? Argument* Input? Output? Error? WorkingDirectory? Environment* WallTimeLimit? " +
			"FileSizeLimit? CoreDumpLimit? DataSegmentLimit? LockedMemoryLimit? MemoryLimit? OpenDescriptorsLimit? " +
			"PipeSizeLimit? StackSizeLimit? CPUTimeLimit? ProcessCountLimit? VirtualMemoryLimit? ThreadCountLimit? " +
			"UserName? GroupName? @name?#NCName @other",
		"Executable Input Output Error WorkingDirectory": "#token @filesystemName?#NCName @other",
		"Argument":           "#string @filesystemName?#NCName @other",
		"Environment":        "#string @name#NCName @filesystemName?#NCName @other",
		"UserName GroupName": "#token @other",
		"WallTimeLimit FileSizeLimit CoreDumpLimit DataSegmentLimit LockedMemoryLimit MemoryLimit OpenDescriptorsLimit " +
			"PipeSizeLimit StackSizeLimit CPUTimeLimit ProcessCountLimit VirtualMemoryLimit ThreadCountLimit": "#nonNegativeInteger @other",
	},
	HPCPA: {
		"HPCProfileApplication":                                   "Executable? Argument* Input? Output? Error? WorkingDirectory? Environment* UserName? @name?#NCName @other",
		"Executable Input Output Error WorkingDirectory UserName": "#token @other",
		"Argument":    "#string @other",
		"Environment": "#string @name#NCName @other",
	},
	WSAG4J:  {"TimeConstraint": "StartTime? EndTime? Duration?", "StartTime EndTime": "#dateTime", "Duration": "#int"},
	Advance: {"AllocationTimeConstraint": "StartTime? EndTime? Duration?", "StartTime EndTime": "#dateTime", "Duration": "#int"},
	Parley:  vocabulary,
}

// defaults is the text of the elements that are supplied when missing.
var defaults = map[string]string{"ServiceProvider": "AgreementResponder", "CreationFlag": "overwrite"}

// rule is a compiled production.
type rule struct {
	space       xmltree.Namespace
	slots       []slot
	attrs       []attrRule
	text        *valueType // nil unless the element holds only text
	anything    bool
	foreignAttr bool
}

// slot is a place in a rule for child elements.
type slot struct {
	names                       []string // nil for other namespaces
	required, repeats, supplied bool
}

type attrRule struct {
	name     string
	required bool
	value    *valueType
}

var grammar = func() map[xmltree.Name]*rule {
	rules := map[xmltree.Name]*rule{}
	for space, elements := range productions {
		for names, production := range elements {
			for name := range strings.FieldsSeq(names) {
				rules[space.Name(name)] = compile(space, production)
			}
		}
	}
	return rules
}()

func compile(space xmltree.Namespace, production string) *rule {
	r := &rule{space: space}
	for word := range strings.FieldsSeq(production) {
		head, kind, _ := strings.Cut(word, "#")
		name := strings.Trim(head, "@?*+!")
		switch {
		case word == "any":
			r.anything = true
		case word == "@other":
			r.foreignAttr = true
		case word[0] == '#':
			r.text = valueTypes[kind]
		case word[0] == '@':
			r.attrs = append(r.attrs, attrRule{name, !strings.HasSuffix(head, "?"), valueTypes[kind]})
		default:
			s := slot{
				required: !strings.ContainsAny(word, "?*"),
				repeats:  strings.ContainsAny(word, "*+"),
				supplied: strings.HasSuffix(word, "!"),
			}
			if name != "other" {
				s.names = strings.Split(name, "|")
			}
			r.slots = append(r.slots, s)
		}
	}
	return r
}

// TypeOf names the XML Schema type, such as "double", that the standards give
// to the text of e or, if attr is not empty, to that attribute of e. It returns
// "" where Parley knows of none.
func TypeOf(e *etree.Element, attr string) string {
	r := grammar[xmltree.NameOf(e)]
	if r == nil {
		return ""
	}
	if attr == "" && r.text != nil {
		return r.text.builtin
	}
	for _, a := range r.attrs {
		if a.name == attr {
			return a.value.builtin
		}
	}
	return ""
}
