package agreement

import (
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Job is the requirements of a JSDL JobDefinition.
type Job struct {
	Sites     []string // CandidateHosts; empty for any
	Exclusive bool

	Nodes, Cores, CoresPerNode Range
	Memory, MemoryPerNode      Range // bytes
	CPUTime, TotalCPUTime      Range // seconds for each core, and for all
	Resources                  []Resource

	// CoresPerProcess, if set, is how many of the Cores must be together on a node, for each process.
	CoresPerProcess int64

	WallTime *int64 // seconds
	Runtimes []Runtime

	// Unread lists the requirements that the other fields do not cover. Whoever
	// accepts the job must refuse these or honour them.
	Unread []*etree.Element
}

// Resource is an amount of something that a site counts, such as GPUs.
type Resource struct {
	Name   string `json:"name"`
	Amount int64  `json:"amount"`
}

// Runtime is how long a job takes at Site. If Site is empty, it is how long the job takes at speed 1.
type Runtime struct {
	Seconds int64
	Site    string
}

// quantity ties a JSDL element to a field of a Job.
type quantity struct {
	name  string
	value *Range
}

func (j *Job) quantities() [7]quantity {
	return [...]quantity{
		{"IndividualCPUTime", &j.CPUTime},
		{"IndividualCPUCount", &j.CoresPerNode},
		{"IndividualPhysicalMemory", &j.MemoryPerNode},
		{"TotalCPUTime", &j.TotalCPUTime},
		{"TotalCPUCount", &j.Cores},
		{"TotalPhysicalMemory", &j.Memory},
		{"TotalResourceCount", &j.Nodes},
	}
}

// Job returns the JSDL job that the term holds, or nil.
func (d *Description) Job() *Job {
	definition := d.Content()
	description := definition
	j := &Job{}
	switch {
	case JSDL.Is(definition, "JobDefinition"):
		description = JSDL.Find(definition, "JobDescription")
		for e := range xmltree.Children(definition) {
			if e != description {
				j.Unread = append(j.Unread, e)
			}
		}
	case !JSDL.Is(definition, "JobDescription"): // which WSAG4J's samples hold bare
		return nil
	}
	for e := range xmltree.Children(description) {
		switch {
		case JSDL.Is(e, "JobIdentification"):
		case JSDL.Is(e, "Application"):
			j.readApplication(e)
		case JSDL.Is(e, "Resources"):
			for resource := range xmltree.Children(e) {
				j.readResource(resource)
			}
		default:
			j.Unread = append(j.Unread, e)
		}
	}
	return j
}

func (j *Job) readApplication(application *etree.Element) {
	for e := range xmltree.Children(application) {
		switch {
		case JSDL.Has(e): // a name, version or description asks for nothing
		case POSIX.Is(e, "POSIXApplication"):
			for setting := range xmltree.Children(e) {
				if setting.Tag == "WallTimeLimit" {
					j.WallTime = new(checked(xsd.ParseWhole, xmltree.Text(setting)))
				} else {
					j.Unread = append(j.Unread, setting)
				}
			}
		default:
			j.Unread = append(j.Unread, e)
		}
	}
}

func (j *Job) readResource(e *etree.Element) {
	for _, q := range j.quantities() {
		if JSDL.Is(e, q.name) {
			*q.value = readRange(e)
			return
		}
	}
	switch {
	case JSDL.Is(e, "CandidateHosts"):
		for host := range xmltree.Children(e) {
			j.Sites = append(j.Sites, xmltree.Text(host))
		}
	case JSDL.Is(e, "ExclusiveExecution"):
		j.Exclusive = checked(xsd.ParseBoolean, xmltree.Text(e))
	case asksForLinux(e): // which every site is taken to run
	case Parley.Is(e, "Resource"):
		j.Resources = append(j.Resources, Resource{xmltree.Attr(e, "name"), checked(xsd.ParseWhole, xmltree.Attr(e, "amount"))})
	case Parley.Is(e, "Process"):
		j.CoresPerProcess = checked(xsd.ParseWhole, xmltree.Attr(e, "cores"))
	case Parley.Is(e, "Runtime"):
		j.Runtimes = append(j.Runtimes, Runtime{checked(xsd.ParseWhole, xmltree.Attr(e, "seconds")), xmltree.Attr(e, "site")})
	default:
		j.Unread = append(j.Unread, e)
	}
}

// asksForLinux reports whether a requirement is for Linux, of any version.
func asksForLinux(e *etree.Element) bool {
	if !JSDL.Is(e, "OperatingSystem") {
		return false
	}
	for child := range xmltree.Children(e) {
		if !JSDL.Is(child, "OperatingSystemType") && !JSDL.Is(child, "Description") {
			return false
		}
	}
	return strings.EqualFold(xmltree.Text(JSDL.Find(e, "OperatingSystemType", "OperatingSystemName")), "linux")
}

// write sets, in a JobDefinition, the fields that j has. A field that is an
// empty Range but not nil is removed.
func (j *Job) write(definition *etree.Element) {
	description := definition
	if definition.Tag == "JobDefinition" {
		description = JSDL.Ensure(definition, "JobDescription")
	}
	if j.WallTime != nil {
		limit := POSIX.Ensure(JSDL.Ensure(description, "Application"), "POSIXApplication", "WallTimeLimit")
		xmltree.SetText(limit, strconv.FormatInt(*j.WallTime, 10))
	}
	resources := JSDL.Ensure(description, "Resources")
	if len(j.Sites) > 0 {
		hosts := JSDL.Ensure(resources, "CandidateHosts")
		hosts.Child = nil
		for _, site := range j.Sites {
			JSDL.AddText(hosts, "HostName", site)
		}
	}
	if j.Exclusive {
		xmltree.SetText(JSDL.Ensure(resources, "ExclusiveExecution"), "true")
	}
	for _, q := range j.quantities() {
		if len(*q.value) > 0 {
			q.value.write(JSDL.Ensure(resources, q.name))
		} else if *q.value != nil {
			JSDL.Remove(resources, q.name)
		}
	}
	if j.CoresPerProcess > 1 {
		Parley.Ensure(resources, "Process").CreateAttr("cores", strconv.FormatInt(j.CoresPerProcess, 10))
	}
	for _, r := range j.Resources {
		e := Parley.Add(resources, "Resource")
		e.CreateAttr("name", r.Name)
		e.CreateAttr("amount", strconv.FormatInt(r.Amount, 10))
	}
	for _, r := range j.Runtimes {
		e := Parley.Add(resources, "Runtime")
		e.CreateAttr("seconds", strconv.FormatInt(r.Seconds, 10))
		setOptional(e, "site", r.Site)
	}
}

func setOptional(e *etree.Element, attr, value string) {
	if value != "" {
		e.CreateAttr(attr, value)
	}
}

// TimeConstraint is WSAG4J's window and length for a service.
type TimeConstraint struct {
	Window
	Minutes *int64
}

// TimeConstraint returns the time constraint that the term holds, or nil.
func (d *Description) TimeConstraint() *TimeConstraint {
	e := d.Content()
	if !WSAG4J.Is(e, "TimeConstraint") && !Advance.Is(e, "AllocationTimeConstraint") {
		return nil
	}
	c := &TimeConstraint{}
	for child := range xmltree.Children(e) {
		switch text := xmltree.Text(child); child.Tag {
		case "StartTime":
			c.NotBefore = checked(xsd.ParseDateTime, text)
		case "EndTime":
			c.Deadline = checked(xsd.ParseDateTime, text)
		case "Duration":
			c.Minutes = new(checked(xsd.ParseWhole, text))
		}
	}
	return c
}
