// One market: its prices, its book, and the viewer's orders.

import {call, get, list} from '../../api.js';
import {h, path} from '../../dom.js';
import {amounts, count, number} from '../../format.js';
import {decimals, money} from '../../money.js';
import {action} from '../../parts/action.js';
import {chart} from '../../parts/chart.js';
import {confirm, confirmedAction} from '../../parts/dialog.js';
import {card, figures, heading, padded} from '../../parts/layout.js';
import {empty} from '../../parts/notice.js';
import {badge} from '../../parts/outcome.js';
import {table} from '../../parts/table.js';
import {session} from '../../session.js';
import {DAY, period, stamp, when} from '../../time.js';
import {ordersTable} from './orders.js';
import {placeOrder} from './place.js';
import {hourlyPrice, measureOf, slotTime, slotsOf, unitOf} from './units.js';

const PAST = 30 * DAY;
const MOST_LEVELS = 8;
const MOST_PARTS = 3;

function openerControls(visit, market) {
  const url = path`/v1/markets/${market.name}`;
  const clear = () => confirm({
    question: `Clear ${market.name} now?`,
    effect: market.clearing?.rounds ? 'This plays a round. If it is the last, its trades are final.' : 'The bids and asks that match are traded. A trade is final.',
    yes: 'Yes, clear it',
    danger: false,
    work: () => call('POST', `${url}/clearings`).finally(visit.refresh),
  });
  return [
    action('Clear now', clear),
    confirmedAction('Close market', {
      question: `Close ${market.name}?`,
      effect: 'Its open orders are rejected, and its name cannot be used again.',
      yes: 'Yes, close the market',
      no: 'Keep it open',
      work: () => call('DELETE', url).finally(visit.refresh),
    }),
  ];
}

const controls = (visit, market) => !market.closed && [
  market.opener && openerControls(visit, market),
  // A fitness order describes a service, which takes a file.
  market.mechanism !== 'fitness' && [
    action('Sell', () => placeOrder(visit, market, 'ask')),
    action('Bid', () => placeOrder(visit, market, 'bid'), {class: 'primary'}),
  ],
];

function showParts(parts) {
  const describe = part => period(part.start, part.end) + (part.bundle ? `, as a bundle of ${count(part.bundle, 'core')}` : '');
  return [parts.slice(0, MOST_PARTS).map(part => h('small', describe(part))), parts.length > MOST_PARTS && h('small', 'and other times')];
}

function orderBook({sealed, bids, asks}, measure) {
  if (sealed) return empty('The book is sealed', 'Orders in this market are not shown to other traders.');
  if (!bids.length && !asks.length) return empty('The book is empty', 'Place the first order.');
  const most = Math.max(...[...bids, ...asks].map(level => level.quantity));
  const showLevel = level => h('tr', {style: {'--share': `${100 * level.quantity / most}%`}},
    h('td', money(level.price), showParts(level.parts)),
    h('td.number', number(level.quantity)));
  const side = (name, levels) => h(`table.${name.toLowerCase()}`,
    h('thead', h('tr', h('th', name), h('th.number', `${measure}s`))),
    h('tbody', levels.slice(0, MOST_LEVELS).map(showLevel)));
  return h('div.book', side('Bids', bids), side('Asks', asks));
}

// A market in rounds has a sealed book. Its traders go by the quotes of the last round.
function roundCard(market) {
  const price = (quote, amount) => amount == null ? '–' : money(hourlyPrice(market, unitOf(market, quote.goods), amount));
  const title = `${number(market.round ?? 0)} of at most ${count(market.clearing.rounds, 'round')} played`;
  return card(title, null, table(market.quotes, {
    'Time': quote => [period(slotTime(market, quote.from), slotTime(market, quote.to)), h('small', amounts(unitOf(market, quote.goods)))],
    '#A bid must beat': quote => price(quote, quote.buy),
    '#An ask must undercut': quote => price(quote, quote.sell),
  }, empty('No quotes yet', 'Rounds begin once there are both bids and asks. Only the last one trades.')));
}

const seriesOf = (name, ticks, valueOf) => ({name, points: ticks.map(tick => [tick.time, valueOf(tick)])});

function showMarket(visit, [market, information, ticks, depth, orders]) {
  const measure = measureOf(unitOf(market));
  const trades = ticks.filter(tick => tick.volume > 0);
  const prices = trades.length
    ? padded(chart([seriesOf('Price', trades, tick => tick.price.average)], decimals))
    : empty('Nothing has traded yet', 'Prices show here after the first trade.');
  const supplyAndDemand = () => chart([seriesOf('Supply', ticks, tick => tick.supply), seriesOf('Demand', ticks, tick => tick.demand)], number);
  return [
    heading([market.name, badge(market.closed ? 'closed' : 'open')],
      `A ${market.mechanism} auction of ${slotsOf(market)} from ${when(market.period)}. Each price is for one ${measure}.`, controls(visit, market)),
    figures(
      ['Last price', money(trades.at(-1)?.price.average)],
      ['Average price', trades.length ? money(information.price.average) : '–', 'over 30 days'],
      ['Traded', number(information.volume), `${measure}s in 30 days`],
      ['On the book', number(market.bids + market.asks), `${count(market.bids, 'bid')}, ${count(market.asks, 'ask')}`],
      ['Trading ends', when(market.closes)]),
    h('div.halves', market.clearing?.rounds ? roundCard(market) : card('Order book', null, orderBook(depth, measure)), card('Price', null, prices)),
    card('Your open orders', null, ordersTable(visit, market, orders)),
    ticks.length > 0 && card(`Supply and demand, in ${measure}s`, null, padded(supplyAndDemand())),
  ];
}

export function marketPage(visit, name) {
  const url = path`/v1/markets/${name}`;
  const since = {from: stamp(Date.now() - PAST)};
  const load = () => Promise.all([get(url), get(`${url}/information`, since), list(`${url}/clearings`, since), get(`${url}/book`), list(`${url}/orders`)]);
  visit.follow({type: 'market.,agreement.', everyone: session.admin});
  return visit.region(load, loaded => showMarket(visit, loaded));
}
