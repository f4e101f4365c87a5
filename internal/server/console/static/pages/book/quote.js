// The answer to a request: its plan, or why there is none and what could be booked instead.

import {call, newKey} from '../../api.js';
import {h, path, put} from '../../dom.js';
import {amounts, bytes} from '../../format.js';
import {cents, decimals, money} from '../../money.js';
import {action} from '../../parts/action.js';
import {chart} from '../../parts/chart.js';
import {confirmedAction} from '../../parts/dialog.js';
import {card, choices, padded} from '../../parts/layout.js';
import {empty, loading, notice, toast} from '../../parts/notice.js';
import {planFigures, remarks, sitesIn} from '../../parts/plan.js';
import {explain, failure, sentence} from '../../parts/problem.js';
import {table} from '../../parts/table.js';
import {timeline} from '../../parts/timeline.js';
import {MINUTE, exactly, period, when} from '../../time.js';
import {upload} from './request.js';

const banner = (tone, title, remark, button) => notice(tone, h('div', h('h2', title), remark && h('p', remark)), button);

// counterOffers returns what could be booked in place of a refused request. One that keeps all but the deadline comes first.
async function counterOffers(problem, request) {
  const negotiable = ['does-not-fit', 'never-fits'].includes(problem.code);
  const negotiation = negotiable ? await call('POST', '/v1/negotiations', request).catch(() => null) : null;
  const offers = negotiation?.offers.filter(offer => offer.concession) ?? [];
  if (!offers.length) return problem.alternative ? [problem.alternative] : [];
  return offers.sort((a, b) => (b.concession === 'later') - (a.concession === 'later'));
}

// changeOf says how a plan has changed for the worse since it was seen, if it has.
// A plan that starts at once has moved by the time that has passed, which does not count.
function changeOf(plan, seen, passed) {
  if (cents(plan.cost) > cents(seen.cost)) return 'it has become dearer';
  if (sitesIn(plan).join() !== sitesIn(seen).join()) return `it has moved to ${sitesIn(plan).join(', ')}`;
  if (Date.parse(plan.end) > Date.parse(seen.end) + passed + MINUTE) return 'it has become later';
  return null;
}

// tradeOffs shows the plans for a bag that no other beats in both end and cost.
const tradeOffs = (points, onChoose) => points?.length > 1 && card('Deadline against cost', null,
  padded(chart([{name: 'Cost', points: points.map(point => [point.end, Number(point.cost)])}], decimals)),
  table(points, {
    'It can end by': point => exactly(point.end),
    '#For': point => money(point.cost),
    '_Choose': point => action('Quote this', () => onChoose(point)),
  }));

const uploadInputs = request => upload(request, (name, size) => toast(notice('busy', `Uploading ${name} (${bytes(size)})…`)));

async function book(request, key) {
  const {id} = await call('POST', '/v1/agreements', {...request, key});
  location.hash = path`#/agreements/${id}`;
}

export class Quote {
  element = h('div.stack', {'aria-live': 'polite'});
  #turn = 0;
  #timeline;
  #form;

  // The form has the viewer's leases, and refill(values), which changes its fields and asks for a quote again.
  constructor(visit, form) {
    this.#timeline = timeline(visit.signal);
    this.#form = form;
    this.clear();
  }

  // clear takes away a quote that no longer says what the form does.
  clear() {
    this.#turn++;
    put(this.element, card(null, null,
      empty('No quote yet', 'Choose a file, or give a size and a length. A quote says when and where it would run, and holds nothing.')));
  }

  // ask quotes the request that makeRequest returns. It throws a refusal that belongsToForm.
  async ask(makeRequest, belongsToForm) {
    const turn = ++this.#turn;
    put(this.element, loading('Planning'));
    let request;
    try {
      request = await makeRequest();
      const plan = await call('POST', '/v1/quotes', request);
      if (turn === this.#turn) this.#showPlan(plan, request, 'good', 'Nothing is held until you book.');
    } catch (problem) {
      const offers = request ? await counterOffers(problem, request) : [];
      if (turn !== this.#turn) return;
      if (belongsToForm(problem)) {
        this.clear();
        throw problem;
      }
      this.#showRefusal(Object.assign(problem, {inOwnXML: request?.inOwnXML}), request, offers);
    }
    (this.element.querySelector('.notice:has(.primary)') ?? this.element.firstChild).scrollIntoView({block: 'nearest'});
  }

  // bookButton books a request, unless a second quote shows that the plan which the viewer saw has changed.
  #bookButton(label, request, seen) {
    const key = newKey();
    const seenAt = Date.now();
    let sent = false; // after a lost answer, a quote would find this very booking in its way
    return action(label, async () => {
      try {
        await uploadInputs(request);
        const plan = sent ? seen : await call('POST', '/v1/quotes', request);
        const change = changeOf(plan, seen, Date.now() - seenAt);
        if (change) {
          this.#showPlan(plan, request, 'wary', `Nothing was booked: since the quote, ${change}. This is the new plan.`);
          return;
        }
        sent = true;
        await book(request, key);
      } catch (problem) {
        if (!problem.alternative) throw problem;
        this.#showRefusal(problem, request, await counterOffers(problem, request)); // the room has gone since the quote
      }
    }, {class: 'primary'});
  }

  #leaseRemark(plan) {
    if (plan.tasks.some(task => task.leased)) {
      return notice('good', `It uses your lease at ${sitesIn({tasks: plan.tasks.filter(task => task.leased)}).join(', ')}, at no further cost.`);
    }
    const [lease] = this.#form.leases();
    return lease && notice('quiet',
      h('p', `It does not use your lease of ${amounts(lease.resources)} at ${lease.site}, ${period(lease.start, lease.end)}.`),
      action('Quote it in the lease', () => this.#form.refill({site: '', leases: 'only'})));
  }

  #showPlan(plan, request, tone, remark) {
    // A row's end moves on with the clock, but its cost does not. The earliest plan within that cost is the row's.
    const chooseRow = point => this.#form.refill({budget: point.cost});
    put(this.element,
      banner(tone, plan.end ? `It fits, and ends by ${when(plan.end)}` : 'It can be agreed', remark, this.#bookButton('Book this plan', request, plan)),
      this.#leaseRemark(plan),
      remarks(plan),
      planFigures(plan),
      tradeOffs(plan.bag?.points, chooseRow),
      this.#timeline.update(plan.tasks));
  }

  #showRefusal(problem, request, offers) {
    const leaseButton = problem.may_lease && confirmedAction('Bid for a lease', {
      question: 'Bid for a lease?',
      effect: 'Parley bids in your name, within the budget. If it wins, your work is booked in the lease, whose price is not refunded.',
      yes: 'Yes, bid',
      danger: false,
      work: async key => {
        await uploadInputs(request);
        await book(request, key);
      },
    });
    if (!offers.length && !leaseButton) {
      put(this.element, failure(problem));
      return;
    }
    const chosen = h('div.stack');
    const names = offers.map(offer => sentence(offer.concession ?? ''));
    const show = ({plan, offer, reason}) => put(chosen,
      banner('wary', `Counter-offer: it can end by ${when(plan.end)}`, reason && reason !== problem.message && sentence(reason),
        this.#bookButton('Take the counter-offer', {body: offer, uploads: request.uploads}, plan)),
      remarks(plan),
      planFigures(plan),
      this.#timeline.update(plan.tasks));
    put(this.element,
      banner('quiet', 'It does not fit as asked', explain(problem), leaseButton),
      offers.length > 1 && h('div.actions', 'Counter-offers:', choices(names, name => show(offers[names.indexOf(name)]))),
      offers.length > 0 && show(offers[0]));
  }
}
