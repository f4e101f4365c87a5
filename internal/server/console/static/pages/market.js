// One market: its prices, its book, and the viewer's orders.

import {call, get, list, session} from '../api.js';
import {h, path} from '../dom.js';
import {DAY, SECOND, amounts, count, money, number, period, price, when} from '../format.js';
import {chart} from '../parts/chart.js';
import {action, ask, countField, moneyField, row, select} from '../parts/form.js';
import {badge, card, figures, heading, padded} from '../parts/layout.js';
import {empty, notice, toast} from '../parts/notice.js';
import {table} from '../parts/table.js';
import {terminate} from './agreement.js';
import {slotsOf} from './markets.js';

const PAST = 30 * DAY, MOST_LEVELS = 8, MOST_OPTIONS = 400;

const slotTime = (market, slot) => Date.parse(market.period) + slot * market.slot_seconds * SECOND;

function slotField(label, name, market, first, chosen) {
  if (market.slots > MOST_OPTIONS) return countField(`${label} (slot)`, name, {min: first, max: market.slots, value: chosen, required: true});
  return select(label, name, Array.from({length: market.slots}, (_, i) => [first + i, when(slotTime(market, first + i))]), chosen);
}

async function order(visit, market, side) {
  const bid = side === 'bid', bundled = market.mechanism === 'combinatorial', sites = bid ? [] : await list('/v1/sites');
  const unit = amounts({cores: market.goods?.cpu?.units ?? 1, ...market.goods?.storage && {storage: market.goods.storage.units}});
  ask(bid ? 'Place a bid' : 'Offer capacity', [
    !bid && select('At your site', 'site', sites.filter(site => site.adapter === 'builtin').map(site => site.name)),
    row(countField('Units', 'units', {value: 1, required: true, hint: !bundled && `A unit is ${unit}.`}), bundled && countField('Cores in a unit', 'cores', {value: 1, required: true}),
      moneyField(bid ? 'Highest price' : 'Lowest price', 'price', {required: true, hint: 'For one unit and one slot.'})),
    row(slotField('From', 'from', market, 0, 0), slotField('Until', 'to', market, 1, market.slots)),
    bid && countField('Slots in a row', 'length', {hint: 'Leave it empty for all of that time. The most that the bid could cost goes into escrow.'}),
  ], bid ? 'Place the bid' : 'Post the ask', async ({from, to, cores, ...rest}, key) => {
    const json = {...rest, side, from: Number(from), to: Number(to), period: market.period, ...cores && {goods: {cpu: {units: cores}}}};
    const {id} = await call('POST', path`/v1/markets/${market.name}/orders`, {json, key});
    toast(notice('good', h('p', `Your ${side} is placed. `, h('a', {href: path`#/agreements/${id}`}, 'Follow it'))));
    visit.refresh();
  });
}

function controls(visit, market) {
  const url = path`/v1/markets/${market.name}`;
  return !market.closed && [
    market.opener && [action('Clear now', () => call('POST', `${url}/clearings`).then(visit.refresh)),
      h('button.danger', {onclick: () => ask(`Close ${market.name}?`, h('p', 'Its open orders are rejected, and its name cannot be used again.'), 'Yes, close it',
        () => call('DELETE', url).then(visit.refresh))}, 'Close market')],
    // A fitness order describes a service, which takes a file.
    market.mechanism !== 'fitness' && [action('Sell', () => order(visit, market, 'ask')), action('Bid', () => order(visit, market, 'bid'), {class: 'primary'})],
  ];
}

function book({sealed, bids, asks}) {
  if (sealed) return empty('The book is sealed', 'Orders in this market are not shown to other traders.');
  if (!bids.length && !asks.length) return empty('The book is empty', 'Place the first order.');
  const most = Math.max(...[...bids, ...asks].map(level => level.quantity));
  const side = (name, levels) => h(`table.${name.toLowerCase()}`, h('thead', h('tr', h('th', name), h('th.number', 'Unit-hours'))),
    h('tbody', levels.slice(0, MOST_LEVELS).map(level => h('tr', {style: {'--share': `${100 * level.quantity / most}%`}}, h('td', price(level.price)), h('td.number', number(level.quantity))))));
  return h('div.book', side('Bids', bids), side('Asks', asks));
}

const ordersTable = (visit, market, orders) => table(orders, {
  'Order': o => h('a', {href: path`#/agreements/${o.id}`}, `${o.side === 'bid' ? 'Bid' : 'Ask'} ${o.id.slice(-8)}`),
  'Time': o => o.to ? [period(slotTime(market, o.from ?? 0), slotTime(market, o.to)), o.length && h('small', `any ${count(o.length, 'slot')} of it`)] : 'Several parts',
  '#Units': o => o.units ?? '–', '#Price': o => money(o.price ?? o.value), '#In escrow': o => money(o.escrow), '#Deals': o => o.deals.length,
  '_Actions': o => action('Withdraw', () => terminate(o).then(visit.refresh), {'data-key': o.id}),
}, h('p.padded.muted', 'You have none on the book. Those that have traded are among your agreements.'));

export function marketPage(visit, name) {
  const url = path`/v1/markets/${name}`, since = {from: new Date(Date.now() - PAST).toISOString()};
  visit.follow({type: 'market.,agreement.', everyone: session.admin});
  const load = () => Promise.all([get(url), get(`${url}/information`, since), list(`${url}/clearings`, since), get(`${url}/book`), list(`${url}/orders`)]);
  return visit.region(load, ([market, information, ticks, depth, orders]) => {
    const trades = ticks.filter(tick => tick.volume > 0), series = (name, from, value) => ({name, points: from.map(tick => [tick.time, value(tick)])});
    return [
      heading([market.name, badge(market.closed ? 'closed' : 'open')], `A ${market.mechanism} auction of ${slotsOf(market)} from ${when(market.period)}.`, controls(visit, market)),
      figures(['Last price', trades.length ? price(trades.at(-1).price.average) : '–', 'for a unit-hour'],
        ['Average price', trades.length ? price(information.price.average) : '–', 'over 30 days'], ['Traded', number(information.volume), 'unit-hours in 30 days'],
        ['On the book', number(market.bids + market.asks), `${count(market.bids, 'bid')}, ${count(market.asks, 'ask')}`], ['Trading ends', when(market.closes)]),
      h('div.halves',
        card('Price of a unit-hour', null, trades.length ? padded(chart([series('Price', trades, tick => tick.price.average)], price)) : empty('Nothing has traded yet', 'Prices show here after the first trade.')),
        card('Order book', null, book(depth))),
      card('Your open orders', null, ordersTable(visit, market, orders)),
      ticks.length > 0 && card('Supply and demand, in unit-hours', null, padded(chart([series('Supply', ticks, tick => tick.supply), series('Demand', ticks, tick => tick.demand)], number))),
    ];
  });
}
