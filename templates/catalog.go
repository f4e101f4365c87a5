package templates

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
)

// table holds the published templates as they were sent, by id.
const table = "templates"

//go:embed builtin/*.xml
var builtinFiles embed.FS

// Builtin returns the templates that every Parley has, by id.
var Builtin = sync.OnceValues(func() (map[string]*Template, error) {
	all := map[string]*Template{}
	return all, fs.WalkDir(builtinFiles, "builtin", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := builtinFiles.ReadFile(path)
		if err != nil {
			return err
		}
		t, err := Parse(data)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		all[t.ID] = t
		return nil
	})
})

// Parse reads and compiles a template.
func Parse(data []byte) (*Template, error) {
	doc, err := agreement.Parse(data)
	if err != nil {
		return nil, err
	}
	return Compile(doc)
}

// Catalog is the built-in templates and those that admins have published. A
// published template hides a built-in one with the same id.
type Catalog struct {
	store   store.Store
	builtin map[string]*Template
	writing sync.Mutex
	current atomic.Pointer[map[string]*Template] // replaced whole, once the store has the change
}

// OpenCatalog loads the templates that a store holds.
func OpenCatalog(s store.Store) (*Catalog, error) {
	builtin, err := Builtin()
	if err != nil {
		return nil, err
	}
	all := maps.Clone(builtin)
	for entry, err := range store.All(s, table, store.Range{}) {
		if err != nil {
			return nil, fmt.Errorf("load the template %q: %w", entry.Key, err)
		}
		all[entry.Key], err = parseAs(entry.Key, entry.Value)
		if err != nil {
			return nil, fmt.Errorf("load the template %q: %w", entry.Key, err)
		}
	}
	c := &Catalog{store: s, builtin: builtin}
	c.current.Store(&all)
	return c, nil
}

var validID = regexp.MustCompile(`^[^\pC\s][^\pC]*$`)

func parseAs(id string, data []byte) (*Template, error) {
	if utf8.RuneCountInString(id) > 200 || !validID.MatchString(id) {
		return nil, agreement.Invalid.In("TemplateId", "it must be 1 to 200 printable characters")
	}
	doc, err := agreement.Parse(data)
	if err != nil {
		return nil, err
	}
	if doc.Kind == agreement.TemplateKind {
		if doc.ID != "" && doc.ID != id {
			return nil, agreement.Invalid.In("TemplateId", "the document says %q and the address says %q", doc.ID, id)
		}
		doc = doc.WithTemplateID(id)
	}
	return Compile(doc)
}

// Get returns a template by its id.
func (c *Catalog) Get(id string) (*Template, error) {
	if t := (*c.current.Load())[id]; t != nil {
		return t, nil
	}
	return nil, agreement.NotFound.Fault("there is no template %q", id)
}

// List returns all templates, in order of id.
func (c *Catalog) List() []*Template {
	return slices.SortedFunc(maps.Values(*c.current.Load()), func(a, b *Template) int { return cmp.Compare(a.ID, b.ID) })
}

// For returns the template that an offer names: by id, else by name, else the default.
func (c *Catalog) For(offer *agreement.Document) (*Template, error) {
	id := offer.Context.TemplateID
	name := offer.Context.TemplateName
	if id == "" && name != "" {
		named := slices.DeleteFunc(c.List(), func(t *Template) bool { return t.Name != name })
		if len(named) != 1 {
			return nil, agreement.UnknownTemplate.In("Context/TemplateName", "%d templates are called %q: give the TemplateId", len(named), name)
		}
		return named[0], nil
	}
	t, err := c.Get(cmp.Or(id, agreement.DefaultTemplate))
	if err != nil {
		return nil, agreement.UnknownTemplate.In("Context/TemplateId", "%v", err)
	}
	return t, nil
}

// Put publishes a template, and reports whether its id is new.
func (c *Catalog) Put(id string, data []byte) (t *Template, created bool, err error) {
	t, err = parseAs(id, data)
	if err != nil {
		return nil, false, err
	}
	err = c.change(func(all map[string]*Template, b *store.Batch) error {
		created = all[id] == nil
		all[id] = t
		b.Put(table, id, data)
		return nil
	})
	return t, created, err
}

// Delete withdraws a published template. Agreements made on it are unaffected.
func (c *Catalog) Delete(id string) error {
	return c.change(func(all map[string]*Template, b *store.Batch) error {
		if _, err := c.Get(id); err != nil {
			return err
		}
		if all[id] == c.builtin[id] {
			return agreement.Invalid.Fault("the template %q is built in: it can be replaced, but not deleted", id)
		}
		delete(all, id)
		if c.builtin[id] != nil {
			all[id] = c.builtin[id]
		}
		b.Delete(table, id)
		return nil
	})
}

func (c *Catalog) change(edit func(map[string]*Template, *store.Batch) error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	var b store.Batch
	all := maps.Clone(*c.current.Load())
	if err := edit(all, &b); err != nil {
		return err
	}
	if err := c.store.Submit(&b)(); err != nil {
		return err
	}
	c.current.Store(&all)
	return nil
}
