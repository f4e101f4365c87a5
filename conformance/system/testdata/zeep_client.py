"""Uses every operation that Parley hosts, from its WSDL alone.

Arguments: the SOAP version (11 or 12), an offer's file, and the address of an AgreementAcceptance.
"""
import os
import sys

import zeep
from lxml import etree

WSAG = "http://schemas.ggf.org/graap/2007/03/ws-agreement"
NEG = "http://schemas.ogf.org/graap/2009/11/ws-agreement-negotiation"
XPATH = "http://www.w3.org/TR/1999/REC-xpath-19991116"
version, offer_file, acceptance = sys.argv[1:]

client = zeep.Client(os.environ["PARLEY_URL"] + "/soap/factory?wsdl")
client.set_ns_prefix("wsag", WSAG)


def port(name):
    return client.bind("Parley", f"{name}Soap{version}")


def at(reference, name):
    return client.create_service(f"{{urn:parley:soap:1}}{name}Soap{version}", reference.Address)


def state(reference):
    return at(reference, "AgreementState").GetResourceProperty("wsag:AgreementState")[0].State


def refusal(call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except zeep.exceptions.Fault as fault:
        return etree.QName(fault.detail[0]).localname, fault.detail[0].findtext("{*}Code")
    raise AssertionError("not refused")


def negotiate(kind, offer):
    reference = port("NegotiationFactory").InitiateNegotiation({"NegotiationType": kind, "AgreementResponder": "NegotiationResponder"})
    mine = {
        "OfferId": "first", "Context": offer.Context, "Terms": offer.Terms, "NegotiationConstraints": {},
        "NegotiationOfferContext": {"CounterOfferTo": "workflow", "Creator": "NegotiationInitiator", "State": {"Advisory": {}}},
    }
    counter = at(reference, "Negotiation").Negotiate([mine])[0]
    assert counter.NegotiationOfferContext.State.Acceptable, counter
    # This item has slips, which must be mended before it is sent back.
    item = etree.fromstring(f'<n:Item xmlns:n="{NEG}" xmlns="{WSAG}" n:Type="Required" Name="any"><ItemConstraint/><Location>/*</Location></n:Item>')
    at(reference, "Advertise").Advertise([{**mine, "OfferId": "second", "NegotiationConstraints": {"_value_1": [item]}}])
    offers = at(reference, "Negotiation").GetResourcePropertyDocument().NegotiationOffer
    assert [o.OfferId for o in offers] == ["first", counter.OfferId, "second"], offers
    extension = {"ResponderNegotiationEPR": reference, "NegotiationOfferContext": counter.NegotiationOfferContext}
    return reference, {"Context": counter.Context, "Terms": counter.Terms}, extension


factory = port("AgreementFactory")
assert refusal(factory.GetResourceProperty, "wsag:Template") == ("ContinuingFault", "unauthenticated")
client.transport.session.headers["Authorization"] = "Bearer " + os.environ["PARLEY_TOKEN"]

# An offer made of a template.
template = next(t for t in factory.GetResourceProperty("wsag:Template") if t.TemplateId == "workflow")
assert "workflow" in [t.TemplateId for t in factory.GetResourcePropertyDocument()]
plain = {"Name": "from zeep", "Context": template.Context, "Terms": template.Terms}
first = factory.CreateAgreement(AgreementOffer=plain)
agreement = at(first, "Agreement")
assert state(first) == "Observed"
name, service = agreement.GetMultipleResourceProperties(["wsag:Name", "wsag:ServiceTermState"])
assert (name, service.termName) == ("from zeep", "task")
assert first.Address.endswith(agreement.GetResourcePropertyDocument().AgreementId)


def query(text):
    return agreement.QueryResourceProperties({"_value_1": text, "Dialect": XPATH})


assert [e.text for e in query("//wsag:AgreementState/wsag:State")] == ["Observed"]
assert [e.text for e in query("//wsag:ServiceTermState/@wsag:termName")] == ["task"]
assert [etree.QName(e).localname for e in query("//wsag:Nothing")] == ["List"]
assert refusal(query, "//[")[0] == "InvalidQueryExpressionFault"
assert refusal(query, "//*[count(//*[count(//*[count(//*[count(//*)>0])>0])>0])>0]")[0] == "QueryEvaluationErrorFault"
assert refusal(agreement.GetResourceProperty, "wsag:Template")[0] == "InvalidResourcePropertyQNameFault"
agreement.Terminate()
assert state(first) == "Terminated"
first.Address += "0"
assert refusal(state, first) == ("ResourceUnknownFault", "not-found")

# An offer in a file, negotiated and then renegotiated.
root = etree.parse(offer_file, etree.XMLParser(remove_comments=True)).getroot()
offer = client.get_element(root.tag).parse(root, client.wsdl.types)
at(factory.CreateAgreement(AgreementOffer=offer), "Agreement").Destroy()
negotiation, terms, extension = negotiate({"Negotiation": {}}, offer)
second = factory.CreateAgreement(AgreementOffer=terms, NegotiationExtension=extension)
at(negotiation, "Negotiation").Terminate()

offer.Terms._value_1.find(".//{*}WallTimeLimit").text = "120"
negotiation, terms, extension = negotiate({"Renegotiation": {"ResponderAgreementEPR": second}}, offer)
again = factory.CreateAgreement(AgreementOffer=terms, RenegotiationExtension={**extension, "ResponderAgreementEPR": second})
assert again.Address == second.Address and state(second) == "Observed"
assert at(second, "Agreement").GetResourceProperty("wsag:Terms")[0]._value_1.findtext(".//{*}WallTimeLimit") == "120"
at(negotiation, "Negotiation").Destroy()
at(second, "Agreement").Terminate()

# Two pending agreements: one to accept, and one whose window is too short.
reference = {"Address": acceptance, "ReferenceParameters": {"_value_1": [etree.Element("{urn:example}Ticket")]}}
pending = port("PendingAgreementFactory")
pending.CreatePendingAgreement(AgreementAcceptanceEPR=reference, AgreementOffer=offer)
offer.Terms._value_1.find(".//{*}WallTimeLimit").text = "200000"
assert refusal(factory.CreateAgreement, AgreementOffer=offer) == ("ContinuingFault", "does-not-fit")
pending.CreatePendingAgreement(AgreementAcceptanceEPR=reference, AgreementOffer=offer)
