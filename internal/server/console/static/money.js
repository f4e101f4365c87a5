// Money: how it is shown and typed. An amount has two decimals, and a price, which is for one core-hour, up to four.

import {session} from './session.js';

// The service sends an amount as a string, which Intl formats without rounding it to a float.
export const decimals = new Intl.NumberFormat(undefined, {minimumFractionDigits: 2, maximumFractionDigits: 4}).format;
const withSign = new Intl.NumberFormat(undefined, {minimumFractionDigits: 2, signDisplay: 'exceptZero'}).format;

export const money = amount => amount == null ? '–' : `${decimals(amount)} ${session.currency}`;
export const signedMoney = amount => `${withSign(amount).replace('-', '−')} ${session.currency}`;

// cents returns an amount as a BigInt, with which sums are exact. fromCents undoes it.
export function cents(amount) {
  const [whole, fraction = ''] = String(amount ?? 0).split('.');
  return BigInt(whole + fraction.padEnd(2, '0'));
}

export function fromCents(n) {
  const digits = String(n < 0 ? -n : n).padStart(3, '0');
  return `${n < 0 ? '-' : ''}${digits.slice(0, -2)}.${digits.slice(-2)}`;
}

export const plus = (a, b) => fromCents(cents(a) + cents(b));
export const minus = (a, b) => fromCents(cents(a) - cents(b));

// parseMoney reads "12.50", ".30" or "0,30", and returns it as the service takes it, or null.
// A comma before three digits may separate thousands, so that is not read.
export function parseMoney(text, places) {
  const [, whole, fraction = ''] = /^(\d*)(?:[.,](\d+))?$/.exec(text) ?? [];
  if (whole === undefined || fraction.length > places || /^[1-9]\d*,\d{3}$/.test(text)) return null;
  return `${whole || 0}.${fraction.padEnd(2, '0')}`;
}
