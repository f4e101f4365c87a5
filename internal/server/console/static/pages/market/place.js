// The form that places a bid or an ask.

import {call, list} from '../../api.js';
import {h, path} from '../../dom.js';
import {amounts, number} from '../../format.js';
import {cents, fromCents, money} from '../../money.js';
import {ask, tell} from '../../parts/dialog.js';
import {checkbox, countField, moneyField, problemAt, row, select} from '../../parts/field.js';
import {notice, report} from '../../parts/notice.js';
import {SECOND, length, when} from '../../time.js';
import {hourlyPrice, measureOf, slotHours, slotPrice, slotTime, unitOf} from './units.js';

const MOST_OPTIONS = 400;

function slotField(label, name, market, first, chosen) {
  if (market.slots > MOST_OPTIONS) return countField(`${label} (slot)`, name, {min: first, max: market.slots, value: chosen, required: true});
  const slots = Array.from({length: market.slots}, (_, i) => first + i);
  return select(label, name, slots.map(slot => [slot, when(slotTime(market, slot))]), chosen);
}

function fieldsOf(market, side, sites) {
  const unit = unitOf(market);
  const size = market.mechanism === 'combinatorial'
    ? [countField('Bundles', 'units', {value: 1, required: true}), countField('Cores in a bundle', 'cores', {value: 1, required: true})]
    : countField('Units', 'units', {value: 1, required: true, hint: `A unit is ${amounts(unit)}.`});
  return [
    side === 'ask' && select('At your site', 'site', sites.map(site => site.name)),
    row(size, moneyField(side === 'bid' ? 'Highest price' : 'Lowest price', 'price', {required: true, places: 4, hint: `For one ${measureOf(unit)}, as in the book.`})),
    row(slotField('From', 'from', market, 0, 0), slotField('Until', 'to', market, 1, market.slots)),
    side === 'bid' && [
      countField('Slots in a row', 'length', {hint: `A slot is ${length(market.slot_seconds * SECOND)}. Leave this empty for all of that time.`}),
      checkbox('All of it, or none', 'all_or_none', true),
    ],
  ];
}

// leafOf returns the one part of the order that the form describes.
function leafOf(market, side, given) {
  const from = Number(given.from);
  const to = Number(given.to);
  if (to <= from) throw problemAt('to', 'It must be after From.');
  if (given.length > to - from) throw problemAt('length', `There are only ${to - from} slots in that time.`);
  const goods = given.cores && {cpu: {units: given.cores}};
  const price = slotPrice(market, unitOf(market, goods), given.price, side);
  return {goods, units: given.units, from, to, length: side === 'bid' ? given.length ?? to - from : undefined, price};
}

function showTotal(market, side, leaf) {
  const unit = unitOf(market, leaf.goods);
  const unitSlots = leaf.units * (leaf.length ?? leaf.to - leaf.from);
  const total = money(fromCents(cents(leaf.price) * BigInt(unitSlots)));
  const terms = `${number(unitSlots * slotHours(market, unit))} ${measureOf(unit)}s at ${money(hourlyPrice(market, unit, leaf.price))} each`;
  if (side === 'ask') return notice('quiet', h('p', 'If all is sold, you earn at least ', h('strong', total), `: ${terms}.`));
  return notice('quiet', h('p', 'You pay at most ', h('strong', total), `: ${terms}. That goes into escrow, and a trade is final.`));
}

export async function placeOrder(visit, market, side) {
  const sites = side === 'ask' ? (await list('/v1/sites')).filter(site => site.owned) : [];
  if (side === 'ask' && !sites.length) {
    tell('You have no site to sell', h('p', 'Only a site’s owner can sell its capacity. An admin names the owner in the configuration.'));
    return;
  }
  ask(side === 'bid' ? 'Place a bid' : 'Offer capacity', {
    fields: fieldsOf(market, side, sites),
    label: side === 'bid' ? 'Place the bid' : 'Post the ask',
    preview: given => showTotal(market, side, leafOf(market, side, given)),
    fieldOf: ({place}) => place?.startsWith('site ') ? 'units' : undefined,
    submit: async (given, key) => {
      const leaf = leafOf(market, side, given);
      const terms = given.all_or_none ? {xor: [leaf], all_or_none: true} : leaf;
      const json = {side, site: given.site, period: market.period, ...terms};
      const {id} = await call('POST', path`/v1/markets/${market.name}/orders`, {json, key});
      report(`Your ${side} is placed. `, h('a', {href: path`#/agreements/${id}`}, 'Follow it'));
      visit.refresh();
    },
  });
}
