// What the viewer has reserved, used and paid, and what is left of their quotas.

import {get} from '../api.js';
import {h, path} from '../dom.js';
import {bytes, number, sum} from '../format.js';
import {money} from '../money.js';
import {card, figures, heading, meter} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {periodChoice} from '../parts/periods.js';
import {siteTag} from '../parts/sites.js';
import {table} from '../parts/table.js';
import {session} from '../session.js';
import {stamp, when} from '../time.js';

const NEARLY_FULL = 0.9;

const QUOTAS = {
  'core_hours_per_week': 'Core-hours this week',
  'open_agreements': 'Open agreements',
  'open_tasks': 'Tasks in open agreements',
  'files.quota': 'Files that the service keeps',
};

const quantityOf = (quota, n) => quota.unit === 'bytes' ? bytes(n) : number(n);

function showUse(quota) {
  const share = Math.min(1, quota.used / quota.limit);
  const words = `${quantityOf(quota, quota.used)} of ${quantityOf(quota, quota.limit)}`;
  return [words, meter(words, [share, share < NEARLY_FULL ? 'busy' : 'wary'])];
}

const quotasTable = quotas => table(quotas, {
  'Quota': quota => [QUOTAS[quota.name] ?? quota.name, quota.renews && h('small', `renews ${when(quota.renews)}`)],
  'Site': quota => quota.site ? siteTag(quota.site) : 'All',
  'Used': showUse,
  '#Left': quota => quantityOf(quota, Math.max(0, quota.limit - quota.used)),
}, empty('No quota limits you'));

const sitesTable = sites => table(sites, {
  'Site': use => siteTag(use.site),
  '#Reserved': use => number(use.reserved_hours),
  '#Used': use => number(use.used_hours),
  '#Idle': use => number(use.idle_hours),
  '#Still to come': use => number(use.booked),
}, empty('You have reserved nothing in this time'));

function showUsage({sites, money: spending, quotas, words}) {
  const total = name => number(sum(sites, use => use[name]));
  return [
    figures(
      ['Reserved', total('reserved_hours'), `core-hours, of which ${total('used_hours')} were used`],
      ['Still to come', total('booked'), 'core-hours'],
      spending && ['Paid', money(spending.paid), h('a', {href: path`#/accounts/${session.name}`}, 'See the statement')],
      spending && ['Balance', money(spending.balance), `and ${money(spending.escrowed)} in escrow`]),
    card(`Core-hours ${words}`, null, sitesTable(sites)),
    card('Quotas', null, quotasTable(quotas)),
  ];
}

export function usagePage(visit) {
  const reach = periodChoice(() => region.refresh());
  const load = async () => {
    const {sites, money, quotas} = await get('/v1/usage', {from: reach.from ?? stamp(0)});
    return {sites, money, quotas, words: reach.words};
  };
  const region = visit.region(load, showUsage);
  visit.follow({});
  return [heading('Usage', 'What you have reserved, used and paid, and what is left of your quotas.', reach), region];
}
