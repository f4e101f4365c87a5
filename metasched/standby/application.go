package standby

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow"
)

// Application is a program that its publisher has installed and measured.
type Application struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Owner is the client who published it, as whom it runs at built-in sites.
	Owner string `json:"owner,omitempty"`
	// Clients, if set, are the only others who may see and use it.
	Clients []string `json:"clients,omitzero"`
	// Quality says what a configuration's quality counts, such as "time steps".
	Quality        string          `json:"quality,omitempty"`
	Parameters     []Parameter     `json:"parameters,omitempty"`
	Milestones     []Milestone     `json:"milestones,omitempty"`
	Configurations []Configuration `json:"configurations"`
}

// Milestone is reached once a run has printed its text.
type Milestone struct {
	Name   string `json:"name"`
	Prints string `json:"prints"`
}

// Configuration is one installation, at one quality. Its words may use {parameter} and {quality}.
type Configuration struct {
	Name    string `json:"name"`
	Site    string `json:"site"`
	Quality int64  `json:"quality"`
	// Seconds is how long a run takes on its whole Cores, with Before and After.
	Seconds float64 `json:"seconds"`
	Cores   int64   `json:"cores,omitzero"`

	Command     []string             `json:"command,omitempty"`
	Before      []string             `json:"before,omitempty"`
	After       []string             `json:"after,omitempty"`
	Directory   string               `json:"directory,omitempty"`
	Environment map[string]string    `json:"environment,omitempty"`
	Staging     []agreement.Transfer `json:"staging,omitempty"`
	// StagingSeconds is how long that takes.
	StagingSeconds float64 `json:"staging_seconds,omitzero"`
}

const maxListed = 100

var (
	validName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	parameterName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
)

const nameRule = "its name must be 1 to 64 letters, digits, '_', '.' and '-'"

func (a *Application) visibleTo(client string) bool {
	return a.Clients == nil || client == a.Owner || slices.Contains(a.Clients, client)
}

func (a *Application) templateID() string { return Family + "/" + a.Name }

// check looks at what needs no knowledge of the sites, and fills in defaults.
func (a *Application) check() error {
	switch {
	case !validName.MatchString(a.Name):
		return agreement.Invalid.In("the application", nameRule)
	case len(a.Configurations) == 0 || max(len(a.Configurations), len(a.Parameters), len(a.Milestones)) > maxListed:
		return agreement.Invalid.In("the application", "it needs a configuration, and may have %d of those, of parameters and of milestones", maxListed)
	case slices.ContainsFunc(a.Milestones, func(m Milestone) bool { return m.Name == "" || m.Prints == "" }):
		return agreement.Invalid.In("milestones", "each needs a name, and the text that the program prints")
	}
	taken := map[string]bool{qualityName: true}
	for _, p := range a.Parameters {
		err := p.check()
		if taken[p.Name] {
			err = errors.New("its name is taken")
		}
		taken[p.Name] = true
		if err != nil {
			return agreement.Invalid.In(fmt.Sprintf("parameter %.60q", p.Name), "%v", err)
		}
	}
	clear(taken)
	for i := range a.Configurations {
		c := &a.Configurations[i]
		c.Name = cmp.Or(c.Name, fmt.Sprint(c.Site, "-", c.Quality))
		c.Cores = cmp.Or(c.Cores, 1)
		err := a.checkConfiguration(c)
		if taken[c.Name] {
			err = errors.New("its name is taken")
		}
		taken[c.Name] = true
		if err != nil {
			return agreement.Invalid.In(c.place(), "%v", err)
		}
	}
	return nil
}

func (c *Configuration) place() string { return fmt.Sprintf("configuration %.60q", c.Name) }

func (a *Application) checkConfiguration(c *Configuration) error {
	switch {
	case c.Site == "" || len(c.Command) == 0:
		return errors.New("it needs a site and a command")
	case !validName.MatchString(c.Name):
		return errors.New(nameRule)
	case !(c.Seconds > 0 && c.Seconds <= workflow.MaxSeconds) || !(c.StagingSeconds >= 0 && c.StagingSeconds <= workflow.MaxSeconds):
		return errors.New("seconds must say how long a run takes, and staging_seconds cannot be negative")
	case c.Quality < 0 || c.Cores < 1 || c.Cores > workflow.MaxCount:
		return errors.New("its quality cannot be negative, and it needs at least one core")
	case len(c.Staging) > 0 && c.StagingSeconds == 0:
		return errors.New("it stages files, so staging_seconds must say how long that takes")
	}
	for name := range c.Environment {
		if !parameterName.MatchString(name) {
			return fmt.Errorf("%.60q is not the name of an environment variable", name)
		}
	}
	for _, words := range [][]string{c.Command, c.Before, c.After} {
		if err := a.checkCommand(words); err != nil {
			return err
		}
	}
	_, err := c.programs(a.samples())
	return err
}

var shells = regexp.MustCompile(`(^|/)(ba|da|z|k|c|tc|fi)?sh$`)

// script returns the word that a command's shell is to run, if it has one.
func script(words []string) string {
	shell := slices.IndexFunc(words, shells.MatchString)
	runs := shell == 0 // elsewhere it may be a mere argument, unless -c follows
	for i := shell + 1; shell >= 0 && i < len(words); i++ {
		switch word := words[i]; {
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			runs = runs || strings.Contains(word, "c")
			if strings.ContainsAny(word, "oO") {
				i++ // the option's name
			}
		case runs:
			return word
		default:
			return ""
		}
	}
	return ""
}

// checkCommand keeps clients' values from choosing the program, or being read as a script.
func (a *Application) checkCommand(words []string) error {
	if len(words) == 0 {
		return nil
	}
	_, err := (&agreement.Program{Executable: words[0], Arguments: []string{script(words)}}).Expand(func(name string) (string, error) {
		if slices.ContainsFunc(a.Parameters, func(p Parameter) bool { return p.Name == name && p.Type == textType }) {
			return "", fmt.Errorf("{%s} is a client's text, and may only be an argument: for a shell, pass it after the script and use \"$1\"", name)
		}
		return "", nil
	})
	return err
}

// seconds rounds a length up to whole ones.
func seconds(length float64) int64 { return int64(math.Ceil(length)) }
