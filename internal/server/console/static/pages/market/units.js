// The console shows every price for one core-hour. An order states it for one unit and one slot. This converts between them.

import {number} from '../../format.js';
import {fromCents} from '../../money.js';
import {HOUR, SECOND, length} from '../../time.js';

// The book rounds its prices to four decimals.
const ROUNDING = 0.00005;

export const slotsOf = market => `${number(market.slots)} × ${length(market.slot_seconds * SECOND)}`;

// slotTime returns when a slot begins, by default in the period that is being traded.
export const slotTime = (market, slot, period = market.period) => Date.parse(period) + slot * market.slot_seconds * SECOND;

// unitOf returns what one unit of some goods holds, by default of the market's own.
export function unitOf(market, goods) {
  const {cpu, storage} = goods?.cpu || goods?.storage ? goods : market.goods ?? {cpu: {units: 1}};
  return {...cpu && {cores: cpu.units}, ...storage && {storage: storage.units}};
}

// measureOf names what a price is for. Goods with no cores are measured by their storage.
export const measureOf = unit => unit.cores ? 'core-hour' : 'storage-hour';

// slotHours returns the core-hours of one unit for one slot.
export const slotHours = (market, unit) => (unit.cores ?? unit.storage) * market.slot_seconds * SECOND / HOUR;

export const hourlyPrice = (market, unit, slotPrice) => slotPrice / slotHours(market, unit);

// slotPrice returns an order's price, which is in whole cents. A bid is rounded down and an ask up, so neither passes its limit.
export function slotPrice(market, unit, hourly, side) {
  const centsAt = price => price * slotHours(market, unit) * 100;
  const rounded = side === 'bid' ? Math.floor(centsAt(Number(hourly) + ROUNDING)) : Math.ceil(centsAt(hourly - ROUNDING));
  return fromCents(BigInt(Math.max(0, rounded)));
}
