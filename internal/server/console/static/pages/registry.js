// Searching the registry, and advertising in it.

import {call, list, session} from '../api.js';
import {h, path, put} from '../dom.js';
import {SECOND, count, length, money, number, when} from '../format.js';
import {action, ask, checkbox, countField, field, form, moneyField, row, select, timeField} from '../parts/form.js';
import {card, heading, padded} from '../parts/layout.js';
import {empty, notice} from '../parts/notice.js';
import {table} from '../parts/table.js';

const ADVERTISEMENTS = '/v1/registry/advertisements';
const UNITS = {nodes: 'nodes', cpus: 'CPUs', ghz: 'GHz', memory_mb: 'MB', disks: 'disks', disk_gb: 'GB of disk'};

export const words = text => text?.split(/\s*,\s*/);
const filled = object => Object.values(object).some(value => value !== undefined) ? object : undefined;

export const resourceFields = () => [countField('CPUs', 'cpus'), countField('GHz', 'ghz', {min: 0, step: 'any'}), countField('Memory (MB)', 'memory_mb')];
const lotFields = () => [countField('Nodes', 'nodes'), resourceFields(), field('Software', 'software'), moneyField('Price an hour', 'price')];
const lotOf = ({nodes, cpus, ghz, memory_mb, software, price, from, to}) => filled({resource: filled({nodes, cpus, ghz, memory_mb, software: words(software)}), price, from, to});

const bounds = amount => typeof amount === 'number' ? number(amount) : amount.max == null ? `${number(amount.min)}+` : `${number(amount.min ?? 0)}–${number(amount.max)}`;

export const describeResource = (resource = {}) =>
  [...Object.keys(UNITS).filter(key => resource[key]).map(key => `${bounds(resource[key])} ${resource[key] === 1 ? UNITS[key].replace(/s$/, '') : UNITS[key]}`), ...resource.software ?? []]
    .join(', ').replace(/^(\S+ nodes), /, '$1, each with ');

const priceOf = lot => Number(lot.price) ? `at ${money(lot.price)} for ${length((lot.slot_seconds ?? 3600) * SECOND)}` : 'at no charge';

function describe(a) {
  const joint = ['and', 'or', 'xor'].find(key => a[key]);
  if (joint) return a[joint].map((lot, i) => h('div', i > 0 && h('span.muted', joint === 'and' ? 'and ' : 'or '), describe(lot)));
  return a.operation ?? a.operations?.map(operation => operation.name).join(', ') ??
    [a.quantity && `${bounds(a.quantity)} ×`, describeResource(a.resource), a.price && priceOf(a)].filter(Boolean).join(' ');
}

// title links to a page of the console's own. An advertiser's address is a link only if it is a web one.
function title(a) {
  const name = a.name || a.id, own = !a.origin && /^(market|site|team)\/(.+)/.exec(a.id);
  if (own) return h('a', {href: own[1] === 'site' ? '#/sites' : path`#/${`${own[1]}s`}/${own[2]}`}, name);
  return [h('strong', name), h('small', a.description), a.url && h('small', /^https?:\/\//i.test(a.url) ? h('a', {href: a.url, rel: 'noreferrer', target: '_blank'}, a.url) : a.url)];
}

// register gives the viewer a role. That replaces what it said of itself before, which is therefore sent again.
export async function register(role) {
  const {roles = [], location, preferences} = (await list('/v1/registry/agents')).find(agent => agent.name === session.name) ?? {};
  if (!roles.includes(role)) await call('POST', '/v1/registry/agents', {json: {roles: [...roles, role], location, preferences}});
}

const advertise = visit => ask('Advertise', [
  row(select('Kind', 'kind', [['offer', 'I offer'], ['request', 'I want']]), field('Name', 'name', {required: true})), field('Description', 'description'),
  row(lotFields()), row(timeField('From', 'from'), timeField('Until', 'to')),
  row(field('Where to deal', 'url', {type: 'url', placeholder: 'https://'}), timeField('Expires', 'expires', {hint: 'By default after a day.'})),
], 'Advertise', async (given, key) => {
  const {kind, name, description, url, expires} = given;
  await register(kind === 'offer' ? 'provider' : 'consumer');
  await call('POST', ADVERTISEMENTS, {json: {kind, name, description, url, expires, ...lotOf(given)}, key});
  visit.refresh();
});

function queryOf({find = 'providers', inputs, outputs, peers, ...rest}) {
  const side = find === 'consumers' || find === 'teams' ? 'offer' : 'request';
  return {find, peers, limit: 100, ...find === 'services' ? {inputs: words(inputs), outputs: words(outputs)} : {[side]: lotOf(rest)}};
}

export function registryPage(visit) {
  const results = h('div'), find = select('Find', 'find', ['providers', 'consumers', 'markets', 'services', 'applications', 'teams']);
  const lot = h('div.contents', lotFields()), types = h('div.contents', {hidden: true}, field('Input types', 'inputs'), field('Output types', 'outputs'));
  find.addEventListener('change', event => lot.hidden = !(types.hidden = event.target.value !== 'services'));
  const search = form([row(find, lot, types), checkbox('Ask other Parleys too', 'peers')], 'Search', async given => {
    put(results);
    const {items, unanswered} = await call('POST', '/v1/registry/queries', {json: queryOf(given)});
    put(results, unanswered && padded(notice('wary', `No answer from ${count(unanswered.length, 'peer')}: ${unanswered.join('; ')}`)), table(items, {
      'Match': title, 'Kind': a => [a.kind, h('small', a.degree)], 'By': a => [a.owner ?? '–', h('small', a.origin)], 'Terms': describe, '#Score': a => number(a.score),
    }, empty('Nothing matches', 'Ask for less, or look for another kind.')));
  });
  queueMicrotask(() => search.requestSubmit());
  return [heading('Registry', 'Find providers, markets, services and teams, or be found.', h('button.primary', {onclick: () => advertise(visit)}, 'Advertise')),
    card('Search', null, padded(search), results),
    card('Your advertisements', null, visit.region(() => list(ADVERTISEMENTS), own => table(own, {
      Advertisement: title, Kind: a => a.kind, Terms: describe, Expires: a => when(a.expires),
      _Actions: a => action('Withdraw', () => call('DELETE', ADVERTISEMENTS + path`/${a.id}`).then(visit.refresh), {'data-key': a.id}),
    }, h('p.padded.muted', 'You have advertised nothing.'))))];
}
