// The sites' health and, for admins, the requests that wait for approval.

import {call, list} from '../api.js';
import {h, path} from '../dom.js';
import {number, quantity, resourceName, sum} from '../format.js';
import {money} from '../money.js';
import {action} from '../parts/action.js';
import {tell} from '../parts/dialog.js';
import {card, facts, heading, meter, padded} from '../parts/layout.js';
import {empty, notice} from '../parts/notice.js';
import {badge, coreHours} from '../parts/outcome.js';
import {periodChoice} from '../parts/periods.js';
import {agreementLink} from '../parts/plan.js';
import {sentence} from '../parts/problem.js';
import {colourOf, siteTag, sitesOf} from '../parts/sites.js';
import {table} from '../parts/table.js';
import {session} from '../session.js';
import {period} from '../time.js';
import {decisionButtons} from './agreement/controls.js';

const approvalsTable = (visit, waiting) => table(waiting, {
  'Request': agreementLink,
  'Client': a => a.owner,
  'Time': a => period(a.start, a.end),
  'Sites': a => sitesOf(a.tasks),
  '#Core-hours': a => number(sum(a.tasks, task => coreHours(task, a))),
  '_Decision': a => decisionButtons(visit, a),
}, h('p.padded.muted', 'No request is waiting.'));

async function showCheck(site) {
  const findings = await list(path`/v1/sites/${site.name}/check`);
  tell(`Check of ${site.name}`, table(findings, {
    Check: finding => finding.subject,
    Result: finding => badge(finding.failed ? 'failed' : 'passed'),
    Detail: finding => sentence(finding.detail ?? ''),
  }));
}

function showUsage(visit, site) {
  const reach = periodChoice(() => region.refresh());
  const load = async () => [reach.words, await list(path`/v1/sites/${site.name}/report`, {from: reach.from})];
  const region = visit.region(load, ([words, uses]) => [
    h('p.muted', `Core-hours up to now, of the reservations that began ${words}.`),
    table(uses, {
      'Client': use => use.client,
      '#Reserved': use => number(use.reserved_hours),
      '#Used': use => number(use.used_hours),
      '#Idle': use => number(use.idle_hours),
    }, empty('Nothing was reserved in this time')),
  ]);
  tell(`Usage of ${site.name}`, reach, region);
}

function controls(visit, site) {
  const switchPause = () => call(site.paused ? 'DELETE' : 'PUT', path`/v1/sites/${site.name}/pause`).then(visit.refresh);
  return h('footer', h('div.actions',
    action('Check', () => showCheck(site)),
    action('Usage', () => showUsage(visit, site)),
    action(site.paused ? 'Resume' : 'Pause', switchPause, {'data-key': 'pause'})));
}

function freeMeter(site, name) {
  const all = site.capacity[name];
  const free = site.free[name] ?? 0;
  const words = site.healthy ? `${quantity(name, free)} of ${quantity(name, all)} free` : quantity(name, all);
  return h('div.usage', h('span', resourceName(name)), h('span.muted', words), meter(words, [site.healthy ? 1 - free / all : 0, 'sited']));
}

const pricesOf = site => Object.entries(site.prices ?? {})
  .map(([name, price]) => `${name === 'memory' ? 'a GiB' : resourceName(name)}: ${money(price)}`).join(', ');

function siteCard(visit, site) {
  const state = [site.paused && badge('paused'), badge(site.healthy ? 'healthy' : 'unhealthy')];
  const content = padded(
    site.problem && notice('bad', sentence(site.problem)),
    site.warning && notice('wary', sentence(site.warning)),
    !site.bookable && notice('quiet', 'You can book here only within a lease.'),
    Object.keys(site.capacity).map(name => freeMeter(site, name)),
    facts(
      ['Adapter', site.adapter],
      ['Speed', `${number(site.speed)}×`],
      ['Price an hour', pricesOf(site)],
      ['Strays', site.unknown_reservations?.join(', ')]));
  return h('div', {'style': colourOf(site.name), 'data-row': site.name}, card(siteTag(site.name), state, content, session.admin && controls(visit, site)));
}

export const noSites = () => card(null, null, empty('There are no sites', 'An admin adds them in the configuration file.'));

export function sitesPage(visit) {
  visit.follow({everyone: session.admin});
  return [
    heading('Sites', 'Their health, and what is free now.'),
    session.admin && card('Waiting for approval', null, visit.region(() => list('/v1/approvals'), waiting => approvalsTable(visit, waiting))),
    visit.region(() => list('/v1/sites'), sites => sites.length ? h('div.cards', sites.map(site => siteCard(visit, site))) : noSites()),
  ];
}
