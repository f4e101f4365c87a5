// The list of markets, and opening one.

import {call, list} from '../api.js';
import {h, path} from '../dom.js';
import {number} from '../format.js';
import {action} from '../parts/action.js';
import {ask} from '../parts/dialog.js';
import {checkbox, countField, field, lengthField, row, select} from '../parts/field.js';
import {card, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {badge} from '../parts/outcome.js';
import {table} from '../parts/table.js';
import {when} from '../time.js';
import {slotsOf} from './market/units.js';

const CLEARINGS = {
  'On each order': {orders: 1},
  'Every minute': {seconds: 60},
  'In up to five rounds': {rounds: 5},
  'Once, when trading ends': {},
};

const openMarket = () => ask('Open a market', {
  fields: [
    field('Name', 'name', {required: true}),
    row(select('Auction', 'mechanism', ['k-double', 'combinatorial']), select('It clears', 'clearing', Object.keys(CLEARINGS))),
    row(countField('Slots in a period', 'slots', {value: 24, required: true}), lengthField('A slot lasts', 'slot_seconds', {value: '1 hour', required: true})),
    checkbox('Trade each following period too', 'repeat'),
  ],
  label: 'Open',
  submit: async given => {
    const market = await call('POST', '/v1/markets', {json: {...given, clearing: CLEARINGS[given.clearing]}});
    location.hash = path`#/markets/${market.name}`;
  },
});

const marketsTable = markets => table(markets, {
  'Market': m => h('a', {href: path`#/markets/${m.name}`}, m.name),
  'State': m => badge(m.closed ? 'closed' : 'open'),
  'Auction': m => m.mechanism,
  'Period': m => [when(m.period), h('small', slotsOf(m))],
  'Trading ends': m => when(m.closes),
  '#Bids': m => number(m.bids),
  '#Asks': m => number(m.asks),
}, empty('No market has been opened', 'Open one to sell or lease capacity.'));

export function marketsPage(visit) {
  visit.follow({type: 'market.'});
  return [
    heading('Markets', 'Site owners sell idle capacity, and clients lease it.', action('Open a market', openMarket, {class: 'primary'})),
    card(null, null, visit.region(() => list('/v1/markets'), marketsTable)),
  ];
}
