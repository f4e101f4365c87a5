// Package suite checks a running endpoint from outside, over REST and both
// versions of SOAP. It books one core for a minute or two, a month or more
// ahead, and ends all that it made.
package suite

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/client"
	"parley.example/parley/agreement/soap"
)

// Verdict is how an endpoint did on a requirement.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	Skip Verdict = "skip"
)

// Result is the verdict on one requirement over one binding.
type Result struct {
	ID          string  `json:"id"` // such as soap12/create
	Requirement string  `json:"requirement"`
	Verdict     Verdict `json:"verdict"`
	Reason      string  `json:"reason,omitempty"` // why it failed or was skipped
}

type requirement struct {
	id, text string
	books    bool // it needs room for the suite's offer
	check    func(*binding, context.Context) error
}

const (
	timeout = time.Minute // for one requirement
	day     = 24 * time.Hour
)

// run is one run of the suite.
type run struct {
	base, token  string
	http         *http.Client
	client       *client.Client
	name         string    // of all its agreements, by which it finds them again
	start        time.Time // their earliest start
	noRoom       error     // why nothing can be booked, if so
	negotiations []string
}

// Run checks the endpoint at a URL such as http://127.0.0.1:8470, and reports
// each result as it comes. It returns an error only if the endpoint cannot be
// reached, does not know the token, or ctx ends.
func Run(ctx context.Context, baseURL, token string, trust *tls.Config, report func(Result)) error {
	r := &run{
		base: strings.TrimRight(baseURL, "/"), token: token, client: client.New(baseURL, token).UseTLS(trust), name: "conformance " + uuid.NewString(),
		http: &http.Client{
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if err := r.findRoom(ctx); err != nil {
		return err
	}
	for _, b := range []*binding{{r, "rest", ""}, {r, "soap11", soap.V11}, {r, "soap12", soap.V12}} {
		for _, q := range b.requirements() {
			if ctx.Err() == nil {
				report(b.judge(ctx, q))
			}
		}
	}
	// This runs even after an interrupt.
	report((&binding{r, "rest", ""}).judge(context.WithoutCancel(ctx),
		requirement{"clean-up", "Nothing that the suite made is left live", false, (*binding).cleanUp}))
	return ctx.Err()
}

func (b *binding) requirements() []requirement {
	own := soapRequirements
	if b.version == "" {
		own = restRequirements
	}
	return append(append(agreementRequirements(), negotiationRequirements()...), own()...)
}

func (b *binding) judge(ctx context.Context, q requirement) Result {
	result := Result{ID: b.id + "/" + q.id, Requirement: q.text, Verdict: Pass}
	if q.books && b.noRoom != nil {
		result.Verdict = Skip
		result.Reason = "the endpoint will not book one core for a minute: " + b.noRoom.Error()
		return result
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := q.check(b, ctx); err != nil {
		result.Verdict = Fail
		result.Reason = err.Error()
	}
	return result
}

// findRoom picks a start that the sites' limits allow. It ignores a refusal that is not about
// room, since the checks of the requirements will report that.
func (r *run) findRoom(ctx context.Context) error {
	for _, ahead := range []time.Duration{365 * day, 30 * day} {
		r.start = time.Now().UTC().Add(ahead).Truncate(time.Hour)
		r.noRoom = nil
		_, err := r.client.Quote(ctx, client.Offer{Document: r.offer(length, day).XML()})
		if _, unreachable := errors.AsType[*url.Error](err); unreachable {
			return err
		}
		problem, refused := errors.AsType[*agreement.Problem](err)
		if !refused {
			return nil
		}
		switch problem.Code {
		case agreement.Unauthenticated:
			return err
		case agreement.NeverFits, agreement.DoesNotFit, agreement.Forbidden, agreement.Unavailable:
			r.noRoom = err
		default:
			return nil
		}
	}
	return nil
}

// cleanUp finds agreements by their name, so that it also ends those whose
// creation was never acknowledged. If one binding does not end them, it tries another.
func (b *binding) cleanUp(ctx context.Context) error {
	var failures []error
	for _, id := range b.negotiations {
		if _, err := b.call(ctx, soap.TerminateNegotiation, id, nil); err != nil {
			failures = append(failures, fmt.Errorf("the negotiation %s: %w", id, err))
		}
	}
	for _, via := range []*binding{b, {b.run, "soap11", soap.V11}, nil} {
		for a, err := range b.client.Agreements(ctx, false) {
			switch {
			case err != nil:
				return fmt.Errorf("cannot look for agreements named %q: %w", b.name, err)
			case a.Name != b.name || a.State.Final():
			case via != nil:
				_, _ = via.call(ctx, soap.TerminateAgreement, a.ID, reason()) // the next round shows how it went
			default:
				failures = append(failures, fmt.Errorf("the agreement %s is still %s", a.ID, a.State))
			}
		}
	}
	return errors.Join(failures...)
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is \"%v\", not \"%v\"", what, got, want)
	}
	return nil
}
