// The booking form: a file or a block, its quote or counter-offer, and one click to book.

import {call, list, newKey} from '../api.js';
import {h, path, put} from '../dom.js';
import {MINUTE, number, sentence, when} from '../format.js';
import {action, checkbox, countField, field, form, moneyField, row, select, timeField, values} from '../parts/form.js';
import {icon} from '../parts/icon.js';
import {card, choices, heading, padded} from '../parts/layout.js';
import {empty, failure, notice} from '../parts/notice.js';
import {timeline} from '../parts/timeline.js';
import {planFigures, remarks} from './agreement.js';
import {tradeOffs} from './bag.js';

const ADVICE = 'A JSON request, an offer, JSDL, WfFormat, Pegasus or DAGMan; gzip is fine';

function filePicker(onChange) {
  // Choosing the same file again, once it has been edited, is no change to a browser: it says cancel.
  const chosen = () => { show(); onChange(); };
  const input = h('input', {type: 'file', onchange: chosen, oncancel: chosen}), label = h('span'), remove = h('button.link', {type: 'button', onclick: () => {
    input.value = '';
    input.dispatchEvent(new Event('change'));
  }}, 'Remove the file');
  const show = () => {
    const [file] = input.files;
    put(label, h('strong', file?.name ?? 'Choose or drop a workflow file'), h('small', file ? `${number(Math.ceil(file.size / 1000))} kB` : ADVICE));
    remove.hidden = !file;
  };
  show();
  return {input, element: h('div', h('label.drop', icon('file'), label, input), remove)};
}

// counterOffers returns what could be booked in place of a refused request. One that keeps all but the deadline comes first.
async function counterOffers(problem, request) {
  const negotiation = ['does-not-fit', 'never-fits'].includes(problem.code) && await call('POST', '/v1/negotiations', request).catch(() => null);
  const offers = negotiation ? negotiation.offers.filter(offer => offer.concession) : [];
  return offers.length ? offers.sort((a, b) => (b.concession === 'later') - (a.concession === 'later')) : [problem.alternative].filter(Boolean);
}

// isWorse allows for the time that has passed, by which a plan that starts at once has moved.
const isWorse = (plan, seen, passed) => Number(plan.cost ?? 0) > Number(seen.cost ?? 0) || Date.parse(plan.end) > Date.parse(seen.end) + passed + MINUTE;

export function bookPage(visit) {
  const idle = () => card(null, null, empty('No quote yet', 'Choose a file, or give a size and a length. A quote says when and where it would run, and holds nothing.'));
  const result = h('div.stack', {'aria-live': 'polite'}, idle()), chart = timeline(visit.signal);
  let turn = 0;

  // bookButton books a request, unless a second quote shows that the plan which the viewer saw has become worse.
  function bookButton(label, request, seen) {
    const key = newKey(), seenAt = Date.now();
    return action(label, async () => {
      try {
        const plan = seen && await call('POST', '/v1/quotes', request);
        if (plan && isWorse(plan, seen, Date.now() - seenAt)) return showQuote(plan, request, 'wary', 'Nothing was booked: since the quote, it has become later or dearer.');
        seen = null; // after a lost answer, a quote would find this very booking in its way
        location.hash = path`#/agreements/${(await call('POST', '/v1/agreements', {...request, key})).id}`;
      } catch (problem) {
        if (!problem.alternative) throw problem;
        showRefusal(problem, request, await counterOffers(problem, request)); // the room has gone since the quote
      }
    }, {class: 'primary'});
  }

  const banner = (tone, title, remark, button) => notice(tone, h('div', h('h2', title), remark && h('p', remark)), button);

  const showQuote = (plan, request, tone, remark) => put(result,
    banner(tone, plan.end ? `It fits, and ends by ${when(plan.end)}` : 'It can be agreed', remark, bookButton('Book this plan', request, plan)),
    remarks(plan), planFigures(plan), tradeOffs(plan.bag?.points, point => quote({by: point.end, aim: 'cheapest'})), chart.update(plan.tasks));

  function showRefusal(problem, request, offers) {
    // With a budget, what does not fit may still be leased.
    const lease = problem.code === 'does-not-fit' && request.query?.budget && bookButton('Try to lease it', request);
    if (problem.message.includes('--default-runtime')) {
      problem.message = problem.message.replace(/set one with --.*/, 'fill in a default runtime');
      fields.querySelector('details').open = true;
    }
    if (!offers.length) return put(result, failure(problem), lease && h('div', lease));
    const chosen = h('div.stack'), names = offers.map(offer => sentence(offer.concession ?? ''));
    const show = ({plan, offer, reason}) => put(chosen,
      banner('wary', `Counter-offer: it can end by ${when(plan.end)}`, reason && reason !== problem.message && sentence(reason), bookButton('Take the counter-offer', {body: offer}, plan)),
      remarks(plan), planFigures(plan), chart.update(plan.tasks));
    put(result, banner('quiet', 'It does not fit as asked', sentence(problem.message), lease),
      offers.length > 1 && h('div.actions', 'Counter-offers:', choices(names, name => show(offers[names.indexOf(name)]))), show(offers[0]));
  }

  async function quote(more) {
    const mine = ++turn, [file] = picker.input.files;
    put(result, h('div.loading', {role: 'status', 'aria-label': 'Planning'}));
    // What is booked is what was quoted, even if the file is saved again meanwhile.
    const body = await file?.arrayBuffer().catch(() => null), request = {body, query: {...values(fields), ...more}};
    if (body === null) return put(result, notice('bad', 'The file has changed or gone since you chose it: choose it again.'));
    if (!file && !request.query.for) return put(result, notice('bad', 'Choose a workflow file, or say how long a block you want.'));
    const answer = await call('POST', '/v1/quotes', request).catch(problem => problem), offers = answer instanceof Error && await counterOffers(answer, request);
    if (mine !== turn) return;
    if (offers) showRefusal(answer, request, offers);
    else showQuote(answer, request, 'good', 'Nothing is held until you book.');
    (result.querySelector('.notice:has(.primary)') ?? result.firstChild).scrollIntoView({block: 'nearest'});
  }

  const picker = filePicker(() => picker.input.files.length && fields.requestSubmit()), site = select('Site', 'site', [['', 'Any']]);
  const fields = form([picker.element, field('Name', 'name'),
    row(countField('Cores', 'cores'), countField('or nodes', 'nodes'), field('Length', 'for', {placeholder: '1h30m'})),
    h('small', 'With a file, these replace the size and length of every task.'),
    timeField('Not before', 'not_before'), timeField('Deadline', 'by'), row(site, moneyField('Budget', 'budget')),
    h('details', h('summary', 'More'), h('div.stack',
      row(field('Default runtime', 'default_runtime', {placeholder: '10m'}), select('Effort', 'effort', [['', 'default'], 'fast', 'best'])),
      checkbox('It may be moved earlier, or to another site', 'flexible'), checkbox('Run the commands of an imported file', 'execute'))),
  ], 'Get a quote', () => quote());
  // A quote that no longer says what the form does must not be booked.
  fields.addEventListener('input', () => { turn++; put(result, idle()); });
  picker.input.addEventListener('change', () => picker.input.files.length || put(result, idle()));
  list('/v1/sites').then(sites => site.lastChild.append(...sites.filter(s => s.bookable).map(s => h('option', s.name))), problem => put(result, failure(problem)));
  return [heading('Book', 'It is reserved at all of its sites, or at none.'), h('div.split', card(null, null, padded(fields)), result)];
}
