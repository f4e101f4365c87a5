// The panels of an agreement that say what was promised, and what it comes to.

import {list, text} from '../api.js';
import {h, path} from '../dom.js';
import {HOUR, count, exactly, localTimes, money, number} from '../format.js';
import {badge, download, facts, padded} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {siteTag} from '../parts/sites.js';
import {table} from '../parts/table.js';

const MOST_RECORDS = 1000, MOST_XML = 200_000;

const withRecords = (current, kind) => async () => [current(), await list(path`/v1/agreements/${current().id}/${kind}`, {}, MOST_RECORDS)];

export const guaranteesPanel = (visit, current) => visit.region(withRecords(current, 'violations'), ([a, violations]) => [
  table(violations, {'Violation of': v => v.guarantee, 'Time': v => exactly(v.time), 'At fault': v => v.party, 'Evidence': v => localTimes(v.evidence)}),
  table(a.guarantees, {Guarantee: g => g.name, State: g => badge(g.state)}, empty('It has no guarantees', 'Deadlines and dependencies would show here.')),
]);

function useBySite(tasks) {
  const sites = new Map();
  for (const task of tasks) {
    const use = sites.get(task.site) ?? {site: task.site, tasks: 0, hours: 0, leased: 0};
    const hours = (task.resources.cores ?? 0) * (Date.parse(task.end) - Date.parse(task.start)) / HOUR;
    sites.set(task.site, {...use, tasks: use.tasks + 1, hours: use.hours + hours, leased: use.leased + (task.leased ? hours : 0)});
  }
  return [...sites.values()];
}

export const costPanel = (visit, current) => visit.region(withRecords(current, 'assessments'), ([a, assessments]) => [
  padded(facts(['Cost', a.cost == null ? 'Nothing that it uses has a price.' : `${money(a.cost)}, with any leases`],
    ['Penalties and rewards', assessments.length ? count(assessments.length, 'assessment') : 'None'])),
  table(useBySite(a.tasks), {'Site': use => siteTag(use.site), '#Tasks': use => number(use.tasks), '#Core-hours': use => number(use.hours), '#Of which leased': use => number(use.leased)}),
  table(assessments, {
    'Assessment': s => [`${s.kind} for ${s.guarantee}`, h('small', s.remedy ?? s.interval)], 'Time': s => exactly(s.time), 'Payer': s => s.payer,
    '#Amount': s => `${money(s.amount)} ${s.unit ?? ''}`, '#Posted': s => money(s.posted),
  }),
]);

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
  const load = async (a = current()) => loaded.get(a) ?? loaded.set(a, await text(path`/v1/agreements/${a.id}`, 'application/xml')).get(a);
  return visit.region(load, xml => padded(
    h('div.actions', h('button', {onclick: () => download('agreement.xml', new Blob([xml]))}, 'Download'),
      xml.length > MOST_XML && h('span.muted', 'Only its start is shown here.')),
    h('pre', {tabindex: 0}, indent(xml.slice(0, MOST_XML)))));
}
