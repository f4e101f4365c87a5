// What an order in a market adds to its agreement: its terms, and how much of it has traded.

import {find} from '../../api.js';
import {h, path} from '../../dom.js';
import {amounts, number, sum} from '../../format.js';
import {cents, fromCents, money} from '../../money.js';
import {figures} from '../../parts/layout.js';
import {notice} from '../../parts/notice.js';
import {sentence} from '../../parts/problem.js';
import {HOUR} from '../../time.js';
import {termsOf, withdrawButton} from '../market/orders.js';

// loadOrder returns {market, order}, or null if the order is at another Parley or its market is no longer kept.
export async function loadOrder(a) {
  const name = a.template.slice('market/'.length);
  if (name.startsWith('@')) return null;
  const [market, order] = await Promise.all([find(path`/v1/markets/${name}`), find(path`/v1/markets/${name}/orders/${a.id}`)]);
  return market && order && {market, order};
}

export const orderControls = (visit, a, {market, order}) => [
  h('a.button', {href: path`#/markets/${market.name}`}, 'Go to the market'),
  order.open && withdrawButton(visit, order),
  order.side === 'bid' && a.state === 'Observed' &&
    h('a.button.primary', {href: `#/book?${new URLSearchParams({site: a.tasks[0].site, leases: 'only'})}`}, 'Book in it'),
];

const hoursOf = deal => (deal.resources.cores ?? deal.resources.storage) * (Date.parse(deal.end) - Date.parse(deal.start)) / HOUR;

export function orderSummary(a, {market, order}) {
  const terms = termsOf(market, order);
  const traded = sum(order.deals, hoursOf);
  const total = fromCents(order.deals.reduce((all, deal) => all + cents(deal.price) - cents(deal.refund), 0n));
  const isBid = order.side === 'bid';
  const partly = isBid && traded > 0 && traded < terms?.hours - 1e-9;
  return [
    a.problem && notice('wary', sentence(a.problem)),
    partly && notice('wary', `It was filled only in part: it got ${number(traded)} of the ${number(terms.hours)} ${terms.measure}s that it asked for.`),
    figures(
      terms && [isBid ? 'Wants' : 'Offers', amounts(terms.resources), terms.time],
      terms?.price != null && [isBid ? 'Highest price' : 'Lowest price', money(terms.price), `for a ${terms.measure}`],
      ['Traded', number(traded), terms ? `of ${number(terms.hours)} ${terms.measure}s` : 'core-hours'],
      isBid && order.open && ['In escrow', money(order.escrow ?? 0), 'what it does not spend comes back'],
      order.deals.length > 0 && [isBid ? 'Paid' : 'Earned', money(total)]),
  ];
}
