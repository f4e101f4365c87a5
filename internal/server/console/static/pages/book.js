// The booking form: a file or a block, its quote or counter-offer, and one click to book.

import {call, list, newKey} from '../api.js';
import {h, path, put} from '../dom.js';
import {number, sentence, when} from '../format.js';
import {action, checkbox, countField, field, form, moneyField, row, select, timeField, values} from '../parts/form.js';
import {icon} from '../parts/icon.js';
import {card, heading, padded} from '../parts/layout.js';
import {empty, failure, notice} from '../parts/notice.js';
import {timeline} from '../parts/timeline.js';
import {planFigures, remarks} from './agreement.js';
import {tradeOffs} from './bag.js';

const ADVICE = 'A JSON request, an offer, JSDL, WfFormat or DAX; gzip is fine';

function filePicker(onChange) {
  const input = h('input', {type: 'file', onchange: () => { show(); onChange(); }}), label = h('span'), remove = h('button.link', {type: 'button', onclick: () => {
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

export function bookPage(visit) {
  const idle = () => card(null, null, empty('No quote yet', 'Choose a file, or give a size and a length. A quote says when and where it would run, and holds nothing.'));
  const result = h('div.stack', {'aria-live': 'polite'}, idle()), chart = timeline(visit.signal);
  let turn = 0;

  const bookButton = (label, request, key = newKey()) => action(label, async () => {
    try {
      location.hash = path`#/agreements/${(await call('POST', '/v1/agreements', {...request, key})).id}`;
    } catch (problem) {
      if (!problem.alternative) throw problem;
      showRefusal(problem, request); // the room has gone since the quote
    }
  }, {class: 'primary'});

  const showPlan = (banner, plan, request) => put(result, banner, remarks(plan), planFigures(plan),
    request && tradeOffs(plan.bag?.points, point => quote({by: point.end, aim: 'cheapest'})), chart.update(plan.tasks));

  function showRefusal(problem, request) {
    // With a budget, what does not fit may still be leased.
    const lease = problem.code === 'does-not-fit' && request.query.budget && bookButton('Try to lease it', request);
    if (!problem.alternative) return put(result, failure(problem), lease && h('div', lease));
    const {plan, offer} = problem.alternative;
    showPlan(notice('wary', h('div', h('h2', `Counter-offer: it can end by ${when(plan.end)}`), h('p', sentence(problem.message))),
      bookButton('Take the counter-offer', {body: offer}), lease), plan);
  }

  async function quote(more) {
    const mine = ++turn, [file] = picker.input.files;
    put(result, h('div.loading', {role: 'status', 'aria-label': 'Planning'}));
    // What is booked is what was quoted, even if the file is saved again meanwhile.
    const body = await file?.arrayBuffer().catch(() => null), request = {body, query: {...values(fields), ...more}};
    if (body === null) return put(result, notice('bad', 'The file has changed or gone since you chose it: choose it again.'));
    if (!file && !request.query.for) return put(result, notice('bad', 'Choose a workflow file, or say how long a block you want.'));
    const answer = await call('POST', '/v1/quotes', request).catch(problem => problem);
    if (mine !== turn) return;
    if (answer instanceof Error) showRefusal(answer, request);
    else showPlan(notice('good', h('div', h('h2', answer.end ? `It fits, and ends by ${when(answer.end)}` : 'It can be agreed'), h('p', 'Nothing is held until you book.')),
      bookButton('Book this plan', request)), answer, request);
    result.firstChild.scrollIntoView({block: 'nearest'});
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
