package standby

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

const applications store.Table[Application] = "applications" // by name

// template needs no escaping, since an application's name is a plain word.
func (a *Application) template() []byte {
	best := slices.MaxFunc(a.Configurations, func(x, y Configuration) int { return int(x.Quality - y.Quality) })
	return templates.Simple(a.templateID(), "standby", fmt.Sprintf(`<p:Standby quality="%d" redundancy="none"/>`, best.Quality), fmt.Sprintf(`
      <!-- Give the window in which runs may be triggered. Without p:Within, only the quality is promised. -->
      <wsag:GuaranteeTerm wsag:Name="response" wsag:Obligated="ServiceProvider">
        <wsag:ServiceLevelObjective>
          <wsag:CustomServiceLevel><p:Window/><p:Within bound="PT%dS"/></wsag:CustomServiceLevel>
        </wsag:ServiceLevelObjective>
        <wsag:BusinessValueList/>
      </wsag:GuaranteeTerm>`, seconds(2*best.Seconds+best.StagingSeconds)+1))
}

// Publish adds an application, or replaces one of the client's, and reports whether
// it is new. Agreements that were made on the old one keep that.
func (p *Provider) Publish(ctx context.Context, client negotiation.Client, a *Application) (created bool, err error) {
	if err := a.check(); err != nil {
		return false, err
	}
	p.publishing.Lock()
	defer p.publishing.Unlock()
	old := p.lookUp(a.Name)
	a.Owner = client.Name
	if old != nil && old.Owner != client.Name && !client.Admin {
		return false, agreement.Forbidden.Fault("another client has published an application called %s", a.Name)
	}
	for _, c := range a.Configurations {
		if err := p.checkInstallation(a, &c); err != nil {
			return false, err
		}
	}
	// The template comes first: without its application it only gives refusals.
	if _, _, err := p.config.Templates.Put(a.templateID(), a.template()); err != nil {
		return false, err
	}
	return old == nil, p.store(ctx, a.Name, a)
}

func (p *Provider) checkInstallation(a *Application, c *Configuration) error {
	if p.host.Sites().Find(c.Site) == nil {
		return agreement.UnknownSite.In(c.place(), "there is no site %.60q", c.Site)
	}
	if _, err := p.host.Sites().Find(c.Site).RunsAs(a.Owner); err != nil {
		return agreement.Forbidden.In(c.place(), "%s %v", c.Site, err)
	}
	sample, _ := c.programs(a.samples()) // check has tried it
	return p.host.CheckStaging(a.Owner, "", &workflow.Task{Name: c.Name, Program: sample.main})
}

// Withdraw removes one of the client's applications. Its agreements run their course.
func (p *Provider) Withdraw(ctx context.Context, client negotiation.Client, name string) (*Application, error) {
	p.publishing.Lock()
	defer p.publishing.Unlock()
	a, err := p.Application(client, name)
	if err != nil {
		return nil, err
	}
	if a.Owner != client.Name && !client.Admin {
		return nil, agreement.Forbidden.Fault("only its publisher may withdraw %s", name)
	}
	if err := p.store(ctx, name, nil); err != nil {
		return nil, err
	}
	if err := p.config.Templates.Delete(a.templateID()); agreement.CodeOf(err) != agreement.NotFound {
		return a, err
	}
	return a, nil
}

// store writes an application or, for nil, removes it.
func (p *Provider) store(ctx context.Context, name string, a *Application) error {
	change := &negotiation.Change{After: func(context.Context) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.published[name] = a
		if a == nil {
			delete(p.published, name)
		}
	}}
	if a == nil {
		applications.Delete(&change.Writes, name)
	} else {
		applications.Put(&change.Writes, name, a)
	}
	return p.lifecycle.Apply(context.WithoutCancel(ctx), change)
}

func (p *Provider) lookUp(name string) *Application {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.published[name]
}

// Application returns one that the client may use.
func (p *Provider) Application(client negotiation.Client, name string) (*Application, error) {
	if a := p.lookUp(name); a != nil && (client.Admin || a.visibleTo(client.Name)) {
		return a.shownTo(client), nil
	}
	return nil, agreement.NotFound.Fault("there is no application %.60q", name)
}

// Applications returns those that the client may use, by name.
func (p *Provider) Applications(client negotiation.Client) (all []*Application) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range slices.SortedFunc(maps.Values(p.published), func(a, b *Application) int { return strings.Compare(a.Name, b.Name) }) {
		if client.Admin || a.visibleTo(client.Name) {
			all = append(all, a.shownTo(client))
		}
	}
	return all
}

// shownTo keeps how it is installed, which may hold secrets, from all but its publisher.
func (a *Application) shownTo(client negotiation.Client) *Application {
	if client.Admin || client.Name == a.Owner {
		return a
	}
	shown := *a
	shown.Clients = nil
	shown.Configurations = nil
	for _, c := range a.Configurations {
		shown.Configurations = append(shown.Configurations, Configuration{Name: c.Name, Site: c.Site, Quality: c.Quality, Seconds: c.Seconds, Cores: c.Cores})
	}
	return &shown
}

// Hides reports whether a template is that of an application which the client may not see.
func (p *Provider) Hides(client negotiation.Client, templateID string) bool {
	name, ours := strings.CutPrefix(templateID, Family+"/")
	a := p.lookUp(name)
	return ours && a != nil && !client.Admin && !a.visibleTo(client.Name)
}
