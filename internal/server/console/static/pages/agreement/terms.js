// The panels of an agreement that say what was promised, and what it comes to.

import {list, text} from '../../api.js';
import {h, path} from '../../dom.js';
import {count, number, sum} from '../../format.js';
import {decimals, money} from '../../money.js';
import {download, facts, padded} from '../../parts/layout.js';
import {empty} from '../../parts/notice.js';
import {badge, coreHours, guaranteeProgress} from '../../parts/outcome.js';
import {siteTag} from '../../parts/sites.js';
import {table} from '../../parts/table.js';
import {exactly, localTimes} from '../../time.js';

const MOST_ASSESSMENTS = 1000;
const MOST_XML = 200_000;

export const guaranteesPanel = (visit, current) => visit.region(current, ({a, violations}) => [
  table(violations, {
    'Violation of': v => v.guarantee,
    'Time': v => exactly(v.time),
    'At fault': v => v.party,
    'Evidence': v => localTimes(v.evidence),
  }),
  table(a.guarantees, {
    Guarantee: g => g.name,
    State: g => badge(guaranteeProgress(g)),
  }, !violations.length && empty('It has no guarantees', 'Deadlines and dependencies would show here.')),
]);

const useBySite = a => [...Map.groupBy(a.tasks, task => task.site)].map(([site, tasks]) => ({
  site,
  tasks: tasks.length,
  hours: sum(tasks, task => coreHours(task, a)),
  leased: sum(tasks, task => task.leased ? coreHours(task, a) : 0),
}));

export function costPanel(visit, current) {
  const load = async () => [current().a, await list(path`/v1/agreements/${current().a.id}/assessments`, {}, MOST_ASSESSMENTS)];
  return visit.region(load, ([a, assessments]) => [
    padded(facts(
      ['Cost', a.cost == null ? 'It is charged nothing.' : `${money(a.cost)}, with any leases that were bought for it`],
      ['Penalties and rewards', assessments.length ? count(assessments.length, 'assessment') : 'None'])),
    table(useBySite(a), {
      'Site': use => siteTag(use.site),
      '#Tasks': use => number(use.tasks),
      '#Core-hours': use => number(use.hours),
      '#Of which leased': use => number(use.leased),
    }),
    table(assessments, {
      'Assessment': s => [`${s.kind} for ${s.guarantee}`, h('small', s.remedy ?? s.interval)],
      'Time': s => exactly(s.time),
      'Payer': s => s.payer,
      '#Amount': s => s.unit ? `${decimals(s.amount)} ${s.unit}` : money(s.amount),
      '#Posted': s => money(s.posted),
    }),
  ]);
}

// indent breaks lines between tags. It works on the text, which is never parsed.
function indent(xml) {
  let depth = 0;
  return xml.split(/(?<=>)\s*(?=<)/).map(line => {
    if (line.startsWith('</')) depth = Math.max(0, depth - 1);
    const indented = '  '.repeat(depth) + line;
    if (/^<[^/?!][^<]*(?<!\/)>$/.test(line)) depth++;
    return indented;
  }).join('\n');
}

export function xmlPanel(visit, current) {
  // It may be megabytes, so it is loaded again only when the agreement has changed.
  const loaded = new WeakMap();
  const load = async () => {
    const {a} = current();
    if (!loaded.has(a)) loaded.set(a, await text(path`/v1/agreements/${a.id}`, 'application/xml'));
    return loaded.get(a);
  };
  return visit.region(load, xml => padded(
    h('div.actions',
      h('button', {onclick: () => download('agreement.xml', new Blob([xml]))}, 'Download'),
      xml.length > MOST_XML && h('span.muted', 'Only its start is shown here.')),
    h('pre', {tabindex: 0}, indent(xml.slice(0, MOST_XML)))));
}
