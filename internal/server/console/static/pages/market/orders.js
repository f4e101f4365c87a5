// Orders that have been placed: what they say, and withdrawing one.

import {call} from '../../api.js';
import {h, path} from '../../dom.js';
import {amounts, count} from '../../format.js';
import {money} from '../../money.js';
import {confirmedAction} from '../../parts/dialog.js';
import {report} from '../../parts/notice.js';
import {table} from '../../parts/table.js';
import {SECOND, length, period} from '../../time.js';
import {hourlyPrice, measureOf, slotHours, slotTime, unitOf} from './units.js';

// termsOf returns what an order is for, or null if it has several parts.
export function termsOf(market, order) {
  const leaf = order.xor?.length === 1 ? order.xor[0] : order;
  if (!leaf.to) return null;
  const unit = unitOf(market, leaf.goods);
  const from = leaf.from ?? 0;
  const slots = leaf.length ?? leaf.to - from;
  const range = period(slotTime(market, from, order.period), slotTime(market, leaf.to, order.period));
  return {
    resources: Object.fromEntries(Object.entries(unit).map(([name, n]) => [name, n * leaf.units])),
    time: slots < leaf.to - from ? `${length(slots * market.slot_seconds * SECOND)} within ${range}` : range,
    hours: slotHours(market, unit) * leaf.units * slots,
    price: leaf.price == null ? null : hourlyPrice(market, unit, leaf.price),
    measure: measureOf(unit),
  };
}

export const withdrawButton = (visit, order) => confirmedAction('Withdraw', {
  question: `Withdraw the ${order.side} ${order.id.slice(-8)}?`,
  effect: ['What has not been traded leaves the book. A trade is final.', order.escrow && `The ${money(order.escrow)} in escrow comes back.`],
  yes: 'Yes, withdraw it',
  work: async () => {
    await call('DELETE', path`/v1/agreements/${order.id}`).finally(visit.refresh);
    report(`The ${order.side} is withdrawn.`);
  },
});

export function ordersTable(visit, market, orders) {
  return table(orders.map(order => ({...order, terms: termsOf(market, order)})), {
    'Order': o => [
      h('a', {href: path`#/agreements/${o.id}`}, `${o.side === 'bid' ? 'Bid' : 'Ask'} ${o.id.slice(-8)}`),
      o.deals.length > 0 && h('small', `partly sold, in ${count(o.deals.length, 'deal')}`),
    ],
    'For': o => o.terms ? amounts(o.terms.resources) : 'Several parts',
    'Time': o => o.terms?.time ?? '–',
    [`#A ${measureOf(unitOf(market))}`]: o => money(o.terms?.price),
    '#In escrow': o => money(o.escrow),
    '_Actions': o => withdrawButton(visit, o),
  }, h('p.padded.muted', 'You have none on the book. Those that have traded are among your agreements.'));
}
