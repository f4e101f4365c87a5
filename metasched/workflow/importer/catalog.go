package importer

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// catalogs are what Pegasus knows besides a workflow's jobs.
type catalogs struct {
	programs   map[programID][]program // one for each site that has it
	sites      map[string]profiles
	properties profiles
	overrides  map[string]profiles // what the properties change in the site catalog, by site
	// uncatalogued has the programs that jobs run, and that no catalog lists.
	uncatalogued map[string]bool
	// undecided has the sites whose profiles may apply, depending on where Pegasus sends a job.
	undecided map[string]bool
}

type programID struct{ namespace, name, version string }

// program is a transformation at one site.
type program struct {
	site, path string
	profiles   profiles
}

func newCatalogs() *catalogs {
	return &catalogs{
		programs: map[programID][]program{}, sites: map[string]profiles{}, properties: profiles{}, overrides: map[string]profiles{},
		uncatalogued: map[string]bool{}, undecided: map[string]bool{},
	}
}

// addProgram also lists it for jobs that name no version.
func (c *catalogs) addProgram(id programID, p program) {
	p.path = strings.TrimPrefix(p.path, "file://")
	c.programs[id] = append(c.programs[id], p)
	if id.version != "" {
		id.version = ""
		c.programs[id] = append(c.programs[id], p)
	}
}

// resolve returns a job's executable, and its profiles by Pegasus's precedence: the
// transformation catalog's, then the site catalog's, then the job's own, then the properties.
func (c *catalogs) resolve(id programID, own profiles) (string, profiles) {
	candidates := c.programs[id]
	if len(candidates) == 0 {
		candidates = c.programs[programID{id.namespace, id.name, ""}]
	}
	if len(candidates) == 0 {
		c.uncatalogued[id.name] = true
		candidates = []program{{}}
	}
	_, site := own.take("selector.execution.site", "hints.execution.site")
	site = cmp.Or(site, c.likelySite(candidates))
	chosen := c.choose(candidates, site)
	return cmp.Or(chosen.path, id.name), layered(c.properties, own, c.sites[site], c.overrides[site], chosen.profiles)
}

// choose returns a program at a site or, failing that, at the first site that is not the submit host.
func (c *catalogs) choose(candidates []program, site string) program {
	if i := slices.IndexFunc(candidates, func(p program) bool { return p.site == site }); i >= 0 {
		return candidates[i]
	}
	chosen := candidates[max(0, slices.IndexFunc(candidates, func(p program) bool { return p.site != "local" }))]
	for _, other := range candidates {
		if other.site != "local" && other.site != chosen.site && !maps.Equal(other.profiles, chosen.profiles) {
			c.undecided[other.site] = true
		}
	}
	return chosen
}

// likelySite returns where Pegasus would send a job that does not say. The site "local" is the submit host.
func (c *catalogs) likelySite(candidates []program) string {
	var sites []string
	for _, p := range candidates {
		if _, listed := c.sites[p.site]; listed && p.site != "local" {
			sites = append(sites, p.site)
		}
	}
	if len(sites) == 0 {
		for site := range c.sites {
			if site != "local" {
				sites = append(sites, site)
			}
		}
	}
	slices.Sort(sites)
	sites = slices.Compact(sites)
	if len(sites) == 1 {
		return sites[0]
	}
	for _, site := range sites {
		if len(c.sites[site])+len(c.overrides[site]) > 0 {
			c.undecided[site] = true
		}
	}
	return ""
}

func (c *catalogs) addNotes(g *graph) {
	delete(c.uncatalogued, "")
	g.noteNames("programs that are in no transformation catalog that was read, so that their jobs have one core unless they ask for more", c.uncatalogued)
	g.noteNames("sites whose profiles were not used, since jobs could go to any of them", c.undecided)
}

// The usual names of the files beside a workflow.
var (
	propertyFiles       = []string{"pegasus.properties", "pegasus.conf", "pegasusrc"}
	transformationFiles = []string{"transformations.yml", "tc.yml", "tc.txt", "tc.text"}
	siteFiles           = []string{"sites.yml", "sites.xml"}
)

// readBeside adds the properties and the catalogs beside a workflow to those within it, which come first.
func (c *catalogs) readBeside(local *Local) error {
	if local == nil {
		return nil
	}
	_, properties, err := readFirst(local, propertyFiles...)
	if err != nil {
		return err
	}
	paths := c.readProperties(properties)
	for _, names := range [][]string{
		append([]string{paths["pegasus.catalog.transformation.file"]}, transformationFiles...),
		append([]string{paths["pegasus.catalog.site.file"]}, siteFiles...),
	} {
		name, text, err := readFirst(local, names...)
		if err != nil {
			return err
		}
		if err := c.readCatalog(text); err != nil {
			return agreement.Malformed.In(name, "not a valid catalog: %.300v", err)
		}
	}
	for site := range c.overrides {
		c.addSite(site, profiles{}) // Pegasus has condorpool without a catalog
	}
	return nil
}

// readFirst returns the first of some files that is there, or no text.
func readFirst(local *Local, names ...string) (name, text string, err error) {
	for _, name := range names {
		if name == "" {
			continue
		}
		text, err := local.read(name)
		if !errors.Is(err, fs.ErrNotExist) {
			return name, text, err
		}
	}
	return "", "", nil
}

var (
	property = regexp.MustCompile(`^(\w+)\.([^\s=:]+)\s*[=:\s]\s*(.*)$`)
	// sizeProperty matches those of Pegasus's own properties that are profiles for a job's size.
	sizeProperty = regexp.MustCompile(`^(cores|gpus|nodes|ppn|(memory|runtime|diskspace)(\..*)?|job\.runtime|maxwalltime|pmc_request_.*|glite\.arguments|clusters\..*)$`)
	// siteProperty matches those that give a site a profile.
	siteProperty = regexp.MustCompile(`^catalog\.site\.sites\.(.+?)\.profiles\.(\w+)\.(.+)$`)
)

// readProperties takes in the profiles, and returns the other properties.
func (c *catalogs) readProperties(text string) map[string]string {
	others := map[string]string{}
	for _, s := range statementsOf(text, "") {
		switch parts := property.FindStringSubmatch(s.text); {
		case parts == nil:
		case parts[1] != "pegasus" || sizeProperty.MatchString(parts[2]):
			c.properties.set(parts[1], parts[2], parts[3])
		case siteProperty.MatchString(parts[2]):
			key := siteProperty.FindStringSubmatch(parts[2])
			c.overrides[key[1]] = layered(c.overrides[key[1]])
			c.overrides[key[1]].set(key[2], key[3], parts[3])
		default:
			others[parts[1]+"."+parts[2]] = parts[3]
		}
	}
	return others
}

var textCatalog = regexp.MustCompile(`(?m)^\s*tr\s+\S+\s*\{`)

func (c *catalogs) readCatalog(text string) error {
	switch {
	case firstRune([]byte(text)) == '<':
		return c.readXMLSites(text)
	case textCatalog.MatchString(text):
		c.readTextCatalog(text)
		return nil
	case len(statementsOf(text, "")) == 0:
		return nil
	}
	var catalog yamlCatalog
	if err := yaml.Unmarshal([]byte(text), &catalog); err != nil {
		return err
	}
	c.addYAML(catalog)
	return nil
}

func (c *catalogs) addSite(name string, p profiles) {
	if _, listed := c.sites[name]; !listed {
		c.sites[name] = p
	}
}

func (c *catalogs) readXMLSites(text string) error {
	root, err := xmltree.Read([]byte(text))
	if err != nil {
		return err
	}
	for site := range xmltree.Children(root) {
		p := xmlProfiles(site)
		for child := range xmltree.Children(site) {
			p.noteScheduler(attr(child, "scheduler"))
		}
		c.addSite(attr(site, "handle"), p)
	}
	return nil
}

var catalogToken = regexp.MustCompile(`#.*|"(?:[^"\\]|\\.)*"|[{}]|[^\s{}"]+`)

// readTextCatalog reads Pegasus 4's tr NAMESPACE::NAME:VERSION { profile ... site NAME { profile ... pfn ... } }.
func (c *catalogs) readTextCatalog(text string) {
	tokens := slices.DeleteFunc(catalogToken.FindAllString(text, -1), func(token string) bool { return token[0] == '#' })
	next := func() string {
		if len(tokens) == 0 {
			return ""
		}
		token := tokens[0]
		tokens = tokens[1:]
		return strings.Trim(token, `"`)
	}
	var id programID
	var general profiles
	var site *program
	for len(tokens) > 0 {
		switch keyword := next(); {
		case keyword == "tr" || keyword == "cont":
			id = parseProgramID(next())
			general = profiles{}
		case general == nil:
		case keyword == "site":
			site = &program{site: next(), profiles: layered(general)}
		case keyword == "profile" && site == nil:
			general.set(next(), next(), next())
		case site == nil:
		case keyword == "profile":
			site.profiles.set(next(), next(), next())
		case keyword == "pfn":
			site.path = next()
		case keyword == "}":
			c.addProgram(id, *site)
			site = nil
		}
	}
}

func parseProgramID(text string) (id programID) {
	if namespace, rest, ok := strings.Cut(text, "::"); ok {
		id.namespace = namespace
		text = rest
	}
	id.name, id.version, _ = strings.Cut(text, ":")
	return id
}
