package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/beevik/etree"
	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

var wsag = agreement.WSAG

// foreign is a namespace that no endpoint understands.
var foreign = xmltree.Namespace{Prefix: "x", URI: "urn:parley:conformance"}

// length is the length of the suite's task, in seconds.
const length = 60

func agreementRequirements() []requirement {
	return []requirement{
		{"token", "A request with no token is refused", false, (*binding).checkToken},
		{"templates", "The factory lists its templates", false, (*binding).checkTemplates},
		{"create", "An offer becomes an Observed agreement with its terms and their states", true, (*binding).checkCreate},
		{"terminate", "Terminating makes it Terminated, also when repeated", true, (*binding).checkTerminate},
		{"repeat", "A repeated request gives the same agreement; its key fits no other request", true, (*binding).checkRepeat},
		{"pending", "A pending agreement is decided", true, (*binding).checkPending},
		{"compliance", "An offer that breaks its template is refused by the item's name", false, (*binding).checkCompliance},
		{"alternative", "An offer that does not fit is refused with one that can be booked", true, (*binding).checkAlternative},
		{"critical-extension", "An unknown critical extension is refused", false, (*binding).checkCritical},
		{"noncritical-extension", "An unknown noncritical extension is ignored", true, (*binding).checkNoncritical},
		{"unknown-resource", "An agreement that does not exist is a fault", false, (*binding).checkUnknown},
	}
}

func restRequirements() []requirement {
	return []requirement{{"json", "An agreement is the same in JSON and in XML", true, (*binding).checkJSON}}
}

// offer asks for one core, for some seconds, within a window from the run's start.
func (r *run) offer(seconds int64, window time.Duration) *agreement.Document {
	draft := agreement.NewDraft(r.name, agreement.DefaultTemplate)
	draft.AddJob("task", &agreement.Job{Cores: agreement.Count(1), WallTime: &seconds})
	draft.SetWindow(agreement.Window{NotBefore: xsd.At(r.start), Deadline: xsd.At(r.start.Add(window))})
	offer, err := draft.Offer()
	if err != nil {
		panic(err) // nothing in it comes from outside
	}
	return offer
}

// input returns a request that holds copies of the parts.
func input(o soap.Operation, parts ...*etree.Element) *etree.Element {
	e := o.Space.New(o.Input)
	for _, part := range parts {
		xmltree.Graft(e, part)
	}
	return e
}

func reason() *etree.Element { return input(soap.TerminateAgreement, foreign.New("Reason")) }

func (b *binding) create(ctx context.Context, parts ...*etree.Element) (string, error) {
	return b.make(ctx, soap.CreateAgreement, input(soap.CreateAgreement, parts...), "")
}

func (b *binding) book(ctx context.Context) (string, error) {
	return b.create(ctx, b.offer(length, day).Root())
}

func stateOf(properties *etree.Element) api.State {
	return api.State(xmltree.Text(wsag.Find(properties, "AgreementState", "State")))
}

func lengthOf(document *etree.Element) string {
	job := agreement.JSDL.Find(wsag.Find(document, "Terms", "All", "ServiceDescriptionTerm"), "JobDefinition", "JobDescription", "Application")
	return xmltree.Text(agreement.POSIX.Find(job, "POSIXApplication", "WallTimeLimit"))
}

// await waits until an agreement has left the states that pass by themselves.
func (b *binding) await(ctx context.Context, id string, want api.State) error {
	for {
		properties, err := b.document(ctx, agreements, id)
		if err != nil {
			return err
		}
		state := stateOf(properties)
		if state != api.Pending && !state.Terminating() {
			return expect("the agreement's state", state, want)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the agreement is still %s", state)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (b *binding) checkToken(ctx context.Context) error {
	_, err := b.send(ctx, request{operation: soap.GetDocument, to: factory, anonymous: true})
	if r, ok := errors.AsType[*refusal](err); ok && r.status != http.StatusUnauthorized {
		return expect("the HTTP status", r.status, http.StatusUnauthorized)
	}
	return expectRefusal(err, agreement.Unauthenticated)
}

func (b *binding) checkTemplates(ctx context.Context) error {
	list, err := b.document(ctx, factory, "")
	found := false
	for e := range wsag.Children(list, "Template") {
		template, err := agreement.FromTree(xmltree.Detach(e), nil)
		if err != nil {
			return err
		}
		if len(template.Repairs) > 0 {
			return fmt.Errorf("the template %q breaks the schema: %s", template.ID, template.Repairs[0])
		}
		found = found || template.ID == agreement.DefaultTemplate
	}
	if err == nil && !found {
		return fmt.Errorf("there is no template %q", agreement.DefaultTemplate)
	}
	return err
}

func (b *binding) checkCreate(ctx context.Context) error {
	id, err := b.book(ctx)
	if err != nil {
		return err
	}
	p, err := b.document(ctx, agreements, id)
	text := func(path ...string) string { return xmltree.Text(wsag.Find(p, path...)) }
	return cmp.Or(err,
		expect("AgreementId", text("AgreementId"), id),
		expect("Name", text("Name"), b.name),
		expect("the task's length", lengthOf(p), fmt.Sprint(length)),
		expect("the agreement's state", stateOf(p), api.Observed),
		expect("the service's state", text("ServiceTermState", "State"), "NotReady"),
		expect("the guarantee's state", text("GuaranteeTermState", "State"), "NotDetermined"))
}

func (b *binding) checkTerminate(ctx context.Context) error {
	id, err := b.book(ctx)
	if err != nil {
		return err
	}
	for range 2 {
		if _, err := b.call(ctx, soap.TerminateAgreement, id, reason()); err != nil {
			return err
		}
		if err := b.await(ctx, id, api.Terminated); err != nil {
			return err
		}
	}
	return nil
}

func (b *binding) checkRepeat(ctx context.Context) error {
	key := uuid.New().URN()
	create := func(seconds int64) (string, error) {
		return b.make(ctx, soap.CreateAgreement, input(soap.CreateAgreement, b.offer(seconds, day).Root()), key)
	}
	first, err1 := create(length)
	second, err2 := create(length)
	_, err3 := create(2 * length)
	return cmp.Or(err1, err2, expect("the second agreement", second, first), expectRefusal(err3, agreement.KeyReused))
}

func (b *binding) checkPending(ctx context.Context) error {
	id, err := b.make(ctx, soap.CreatePendingAgreement, input(soap.CreatePendingAgreement, b.offer(length, day).Root()), "")
	if err != nil {
		return err
	}
	return b.await(ctx, id, api.Observed)
}

func (b *binding) checkCompliance(ctx context.Context) error {
	_, refusal := b.create(ctx, b.offer(0, day).Root())
	if err := expectRefusal(refusal, agreement.NotCompliant); err != nil {
		return err
	}
	if !strings.Contains(refusal.Error(), "wall time") {
		return fmt.Errorf("the item \"wall time\" is not named: %w", refusal)
	}
	return nil
}

// cramped is an offer whose window is shorter than its task, so it fits nowhere.
func (b *binding) cramped() *agreement.Document { return b.offer(2*length, length*time.Second) }

func (b *binding) checkAlternative(ctx context.Context) error {
	_, err := b.create(ctx, b.cramped().Root())
	fault, err := refused(err, continuing, agreement.DoesNotFit)
	if err != nil {
		return err
	}
	offer := wsag.Find(agreement.Parley.Find(fault, "Alternative"), "AgreementOffer")
	if err := b.vet(offer); err != nil {
		return err
	}
	_, err = b.create(ctx, offer)
	return err
}

// vet checks an offer from the endpoint before the suite books it. The offer must still have
// the run's name, by which the suite finds its agreements to end them.
func (b *binding) vet(offer *etree.Element) error {
	if offer == nil {
		return errors.New("the endpoint made no offer")
	}
	return expect("the name of the endpoint's offer", xmltree.Text(wsag.Find(offer, "Name")), b.name)
}

func (b *binding) checkCritical(ctx context.Context) error {
	_, err := b.create(ctx, b.offer(length, day).Root(), foreign.New("Extension"))
	return expectRefusal(err, agreement.UnknownTerm)
}

func (b *binding) checkNoncritical(ctx context.Context) error {
	wrapper := wsag.New("NoncriticalExtension")
	foreign.Add(wrapper, "Extension")
	_, err := b.create(ctx, b.offer(length, day).Root(), wrapper)
	return err
}

func (b *binding) checkUnknown(ctx context.Context) error {
	_, err := b.document(ctx, agreements, uuid.NewString())
	want := soap.Resource.Name("ResourceUnknownFault")
	if b.version == "" {
		want = continuing
	}
	_, err = refused(err, want, agreement.NotFound)
	return err
}

func (b *binding) checkJSON(ctx context.Context) error {
	id, err := b.book(ctx)
	if err != nil {
		return err
	}
	status, errJSON := b.client.Get(ctx, id)
	p, err := b.document(ctx, agreements, id)
	summary := agreement.Parley.Find(wsag.Find(p, "AgreementState"), "Summary")
	if err := cmp.Or(errJSON, err); err != nil || summary == nil {
		return cmp.Or(err, errors.New("the state has no Summary"))
	}
	return cmp.Or(expect("the state in JSON", status.State, stateOf(p)),
		expect("the start in JSON", status.Start.UTC().Format(time.RFC3339), xmltree.Attr(summary, "start")))
}
