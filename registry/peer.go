package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/egress"
)

const (
	peerTimeout = 5 * time.Second
	maxAnswer   = 16 << 20
)

// Peer is another Parley, whose registry a query may ask too.
type Peer struct {
	URL       string `yaml:"url"`
	TokenFile string `yaml:"token_file"` // it is read for each query, so that it can be replaced
}

// askPeers merges their answers into ours. They do not ask their own peers, so there are no loops.
func (r *Registry) askPeers(ctx context.Context, q Query, answer *Answer) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	q.Peers = false
	found := make([][]Match, len(r.config.Peers))
	failures := make([]error, len(r.config.Peers))
	var group sync.WaitGroup
	for i, p := range r.config.Peers {
		group.Go(func() { found[i], failures[i] = p.ask(ctx, r.config.Web, q) })
	}
	group.Wait()
	for i, p := range r.config.Peers {
		answer.Items = append(answer.Items, found[i]...)
		if failures[i] != nil {
			answer.Unanswered = append(answer.Unanswered, fmt.Sprintf("%s: %v", p.URL, failures[i]))
		}
	}
	slices.SortStableFunc(answer.Items, func(a, b Match) int {
		return cmp.Or(strings.Compare(a.Degree, b.Degree), cmp.Compare(b.Score, a.Score)) // "exact" sorts first
	})
	answer.Items = answer.Items[:min(len(answer.Items), q.Limit)]
}

func (p Peer) ask(ctx context.Context, web *http.Client, q Query) ([]Match, error) {
	token, err := os.ReadFile(p.TokenFile)
	if err != nil {
		return nil, errors.New("its token_file cannot be read")
	}
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	base := strings.TrimRight(p.URL, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/v1/registry/queries", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Accept", "application/json")
	response, err := web.Do(request)
	if err != nil {
		return nil, egress.Explain(errors.Unwrap(err)) // without the address
	}
	defer response.Body.Close()
	reply := io.LimitReader(response.Body, maxAnswer)
	if response.StatusCode != http.StatusOK {
		var problem agreement.Problem
		_ = json.UnmarshalRead(reply, &problem) // the status says enough
		return nil, fmt.Errorf("%s %.300s", response.Status, problem.Detail)
	}
	var answer Answer
	if err := json.UnmarshalRead(reply, &answer); err != nil {
		return nil, fmt.Errorf("it does not answer as a Parley does: %w", err)
	}
	for i := range answer.Items {
		m := &answer.Items[i]
		m.Origin = base
		if strings.HasPrefix(m.URL, "/") {
			m.URL = base + m.URL
		}
	}
	return answer.Items, nil
}
