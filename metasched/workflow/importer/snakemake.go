package importer

import (
	"strconv"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
)

// fromSnakemake reads what "snakemake --d3dag" prints.
func fromSnakemake(data []byte, options Options) (*agreement.Draft, error) {
	var dag struct {
		Nodes []struct {
			ID    int `json:"id"`
			Value struct {
				Rule string `json:"rule"`
			} `json:"value"`
		} `json:"nodes"`
		Links []struct {
			From int `json:"u"`
			To   int `json:"v"`
		} `json:"links"`
	}
	if err := json.Unmarshal(data, &dag); err != nil {
		return nil, JSONFault(data, err)
	}
	g := &graph{notes: []string{"Snakemake's graph gives no threads, so each job has one core"}}
	for _, n := range dag.Nodes {
		g.nodes = append(g.nodes, node{name: strconv.Itoa(n.ID), kind: n.Value.Rule})
	}
	for _, l := range dag.Links {
		g.links = append(g.links, link{strconv.Itoa(l.From), strconv.Itoa(l.To)})
	}
	return g.draft(options)
}
