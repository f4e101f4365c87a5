// Searching the registry, and advertising in it.

import {call, list} from '../api.js';
import {h, path} from '../dom.js';
import {commaList, count, number} from '../format.js';
import {money} from '../money.js';
import {action} from '../parts/action.js';
import {ask, confirmedAction} from '../parts/dialog.js';
import {checkbox, countField, field, moneyField, row, select, timeField} from '../parts/field.js';
import {form} from '../parts/form.js';
import {card, heading, padded} from '../parts/layout.js';
import {bounds, describeMachine, machineFields, register} from '../parts/machines.js';
import {empty, notice, report} from '../parts/notice.js';
import {table} from '../parts/table.js';
import {DAY, SECOND, length, localTimes, period, stamp, when} from '../time.js';

const ADVERTISEMENTS = '/v1/registry/advertisements';
const LONGEST_LIFE = 365 * DAY;

const filled = object => Object.values(object).some(value => value !== undefined) ? object : undefined;

const lotFields = () => [countField('Nodes', 'nodes'), machineFields(), moneyField('An hour', 'price')];

function lotOf({nodes, cpus, ghz, memory_mb, software, price, from, to}) {
  return filled({resource: filled({nodes, cpus, ghz, memory_mb, software: commaList(software)}), price, from, to});
}

function timeOf({from, to}) {
  if (from && to) return period(from, to);
  return from ? `from ${when(from)}` : to && `until ${when(to)}`;
}

function describe(a) {
  const joint = ['and', 'or', 'xor'].find(key => a[key]);
  if (joint) return a[joint].map((lot, i) => h('div', i > 0 && h('span.muted', joint === 'and' ? 'and ' : 'or '), describe(lot)));
  if (a.operation || a.operations) return a.operation ?? a.operations.map(operation => operation.name).join(', ');
  const price = Number(a.price) ? `at ${money(a.price)} for ${length((a.slot_seconds ?? 3600) * SECOND)}` : 'at no charge';
  const words = [a.quantity && `${bounds(a.quantity)} ×`, describeMachine(a.resource), a.price && price];
  return [words.filter(Boolean).join(' '), h('small', timeOf(a))];
}

// title links to a page of the console's own. An advertiser's address is a link only if it is a web one.
function title(a) {
  const name = a.name || a.id;
  const [, kind, own] = (!a.origin && /^(market|site|team)\/(.+)/.exec(a.id)) || [];
  if (kind) return h('a', {href: kind === 'site' ? '#/sites' : path`#/${`${kind}s`}/${own}`}, name);
  const address = /^https?:\/\//i.test(a.url) ? h('a', {href: a.url, rel: 'noreferrer', target: '_blank'}, a.url) : a.url;
  return [h('strong', name), h('small', a.description), h('small', address)];
}

// defaultExpiry keeps an advertisement for as long as the time that it is for.
function defaultExpiry({from, to}) {
  if (!from && !to) return undefined;
  const end = to ? Date.parse(to) : Math.max(Date.now(), Date.parse(from)) + DAY;
  return stamp(Math.min(end, Date.now() + LONGEST_LIFE));
}

const advertise = onChange => ask('Advertise', {
  fields: [
    row(select('Kind', 'kind', [['offer', 'I offer'], ['request', 'I want']]), field('Name', 'name', {required: true})),
    field('Description', 'description'),
    row(lotFields()),
    row(timeField('From', 'from'), timeField('Until', 'to')),
    row(
      field('Where to deal', 'url', {type: 'url', placeholder: 'https://'}),
      timeField('Expires', 'expires', {hint: 'By default when its time is over or, if it has none, after a day.'})),
  ],
  label: 'Advertise',
  submit: async (given, key) => {
    const {kind, name, description, url, expires = defaultExpiry(given)} = given;
    await register(kind === 'offer' ? 'provider' : 'consumer');
    await call('POST', ADVERTISEMENTS, {json: {kind, name, description, url, expires, ...lotOf(given)}, key});
    onChange();
  },
});

function queryOf({find = 'providers', name, inputs, outputs, peers, ...rest}) {
  const query = {find, name, peers, limit: 100};
  if (find === 'services') return {...query, inputs: commaList(inputs), outputs: commaList(outputs)};
  const lot = lotOf(rest);
  if (find === 'consumers' || find === 'teams') return {...query, offer: lot};
  // A request with no number of nodes would find only single machines. This type takes in clusters too.
  if (lot?.resource && !lot.resource.nodes) lot.resource.type = 'TradeableResource';
  return {...query, request: lot};
}

function searchForm(onSearch) {
  const find = select('Find', 'find', ['providers', 'consumers', 'markets', 'services', 'applications', 'teams']);
  const lot = h('div.contents', lotFields());
  const types = h('div.contents', {hidden: true}, field('Input types', 'inputs'), field('Output types', 'outputs'));
  find.addEventListener('change', ({target}) => {
    lot.hidden = target.value === 'services';
    types.hidden = !lot.hidden;
  });
  return form({
    fields: [row(find, field('Whole name', 'name'), lot, types), checkbox('Ask other Parleys too', 'peers')],
    label: 'Search',
    submit: given => onSearch(queryOf(given)),
  });
}

const showMatches = ({items, unanswered}) => [
  unanswered && padded(notice('wary', `No answer from ${count(unanswered.length, 'peer')}: ${localTimes(unanswered.join('; '))}`)),
  table(items, {
    'Match': title,
    'Kind': a => [a.kind, h('small', a.degree)],
    'By': a => [a.owner ?? '–', h('small', a.origin)],
    'Terms': describe,
    '#Score': a => number(a.score),
  }, empty('Nothing matches', 'Ask for less, or look for another kind.')),
];

const withdrawButton = (a, onChange) => confirmedAction('Withdraw', {
  question: `Withdraw ${a.name || 'the advertisement'}?`,
  effect: 'Nobody will find it any more.',
  yes: 'Yes, withdraw it',
  work: async () => {
    await call('DELETE', ADVERTISEMENTS + path`/${a.id}`).finally(onChange);
    report('The advertisement is withdrawn.');
  },
});

const ownTable = (own, onChange) => table(own, {
  Advertisement: title,
  Kind: a => a.kind,
  Terms: describe,
  Expires: a => when(a.expires),
  _Actions: a => withdrawButton(a, onChange),
}, h('p.padded.muted', 'You have advertised nothing.'));

export function registryPage(visit) {
  let query = queryOf({});
  let peersAnswer = null; // other Parleys are not asked again at each refresh
  const loadMatches = async () => {
    if (!query.peers) return call('POST', '/v1/registry/queries', {json: query});
    peersAnswer ??= await call('POST', '/v1/registry/queries', {json: query});
    return peersAnswer;
  };
  const update = () => {
    peersAnswer = null;
    visit.refresh();
  };
  const search = searchForm(next => {
    query = next;
    update();
  });
  return [
    heading('Registry', 'Find providers, markets, services and teams, or be found.', action('Advertise', () => advertise(update), {class: 'primary'})),
    card('Search', null, padded(search), visit.region(loadMatches, showMatches)),
    card('Your advertisements', null, visit.region(() => list(ADVERTISEMENTS), own => ownTable(own, update))),
  ];
}
