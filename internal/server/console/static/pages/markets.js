import {call, list} from '../api.js';
import {h, path} from '../dom.js';
import {SECOND, length, number, when} from '../format.js';
import {ask, checkbox, countField, field, row, select} from '../parts/form.js';
import {badge, card, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {table} from '../parts/table.js';

const CLEARINGS = {'On each order': {orders: 1}, 'Every minute': {seconds: 60}, 'In up to five rounds': {rounds: 5}, 'Once, when trading ends': {}};

export const slotsOf = market => `${number(market.slots)} × ${length(market.slot_seconds * SECOND)}`;

const open = () => ask('Open a market', [
  field('Name', 'name', {required: true}),
  row(select('Auction', 'mechanism', ['k-double', 'combinatorial']), select('It clears', 'clearing', Object.keys(CLEARINGS))),
  row(countField('Slots in a period', 'slots', {value: 24, required: true}), countField('Minutes in a slot', 'minutes', {value: 60, required: true})),
  checkbox('Trade each following period too', 'repeat'),
], 'Open', async ({clearing, minutes, ...rest}) => {
  const market = await call('POST', '/v1/markets', {json: {...rest, slot_seconds: minutes * 60, clearing: CLEARINGS[clearing]}});
  location.hash = path`#/markets/${market.name}`;
});

export function marketsPage(visit) {
  visit.follow({type: 'market.'});
  return [heading('Markets', 'Site owners sell idle capacity, and clients lease it.', h('button.primary', {onclick: open}, 'Open a market')),
    card(null, null, visit.region(() => list('/v1/markets'), markets => table(markets, {
      'Market': m => h('a', {href: path`#/markets/${m.name}`}, m.name), 'State': m => badge(m.closed ? 'closed' : 'open'), 'Auction': m => m.mechanism,
      'Period': m => [when(m.period), h('small', slotsOf(m))], 'Trading ends': m => when(m.closes), '#Bids': m => number(m.bids), '#Asks': m => number(m.asks),
    }, empty('No market has been opened', 'Open one to sell or lease capacity.'))))];
}
