package importer

import (
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v4"

	"parley.example/parley/agreement"
)

// ruleValues are a rule's threads and resources, by name, as they are written.
type ruleValues map[string]string

// snakemakeProfile is what a workflow's own profile says of its rules' sizes.
type snakemakeProfile struct {
	Defaults  profileValues `yaml:"default-resources"`
	Threads   profileValues `yaml:"set-threads"`
	Resources profileValues `yaml:"set-resources"` // by RULE:RESOURCE
}

// profileValues is written as a map, which may have a map for each rule, or as the command line's NAME=VALUE.
type profileValues map[string]string

func (p *profileValues) UnmarshalYAML(node *yaml.Node) error {
	*p = profileValues{}
	p.add("", node)
	return nil
}

func (p *profileValues) add(prefix string, node *yaml.Node) {
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			name, value := prefix+node.Content[i].Value, node.Content[i+1]
			if value.Alias != nil {
				value = value.Alias
			}
			if value.Kind == yaml.MappingNode && prefix == "" {
				p.add(name+":", value)
			} else {
				(*p)[name] = value.Value
			}
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			p.addWord(item.Value)
		}
	default:
		p.addWord(node.Value)
	}
}

func (p *profileValues) addWord(word string) {
	if name, value, ok := strings.Cut(word, "="); ok {
		(*p)[strings.TrimSpace(name)] = value
	}
}

// readSnakemakeProfile reads the profile that Snakemake takes unasked: that in the working folder, or else that beside the Snakefile.
func readSnakemakeProfile(local *Local, snakefile string) (profile snakemakeProfile, err error) {
	var names []string
	for _, folder := range []string{".", path.Dir(snakefile)} {
		for _, version := range []string{".v9+", ".v8+", ""} {
			for _, base := range []string{"profile", "config"} {
				names = append(names, path.Join(folder, "profiles/default", fmt.Sprint(base, version, ".yaml")))
			}
		}
	}
	name, text, err := readFirst(local, names...)
	if err != nil {
		return profile, err
	}
	if err := yaml.Unmarshal([]byte(text), &profile); err != nil {
		return profile, agreement.Malformed.In(name, "not a valid profile: %.300v", err)
	}
	return profile, nil
}

// apply returns a rule's values, over the profile's defaults and under what the profile sets for that rule.
func (p snakemakeProfile) apply(rule string, own ruleValues) ruleValues {
	set := ruleValues{}
	for key, value := range p.Resources {
		if name, ok := strings.CutPrefix(key, rule+":"); ok {
			set[name] = value
		}
	}
	if threads, ok := p.Threads[rule]; ok {
		set["threads"] = threads
	}
	return ruleValues(p.Defaults).under(own).under(set)
}
