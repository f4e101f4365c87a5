// The sites' health and, for admins, the requests that wait for approval.

import {call, list, session} from '../api.js';
import {h, path} from '../dom.js';
import {HOUR, number, period, quantity, sentence} from '../format.js';
import {action, ask, tell} from '../parts/form.js';
import {badge, card, facts, heading, meter, padded} from '../parts/layout.js';
import {empty, notice} from '../parts/notice.js';
import {colourOf, siteTag, sitesOf} from '../parts/sites.js';
import {table} from '../parts/table.js';
import {approve, terminate} from './agreement.js';
import {agreementLink} from './agreements.js';

const coreHours = a => a.tasks.reduce((sum, task) => sum + (task.resources.cores ?? 0) * (Date.parse(task.end) - Date.parse(task.start)) / HOUR, 0);

const approvals = visit => visit.region(() => list('/v1/approvals'), waiting => card('Waiting for approval', null, table(waiting, {
  'Request': agreementLink, 'Client': a => a.owner, 'Time': a => period(a.start, a.end), 'Sites': a => sitesOf(a.tasks), '#Core-hours': a => number(coreHours(a)),
  '_Decision': a => [
    action('Approve', () => approve(a).then(visit.refresh), {'class': 'primary', 'data-key': a.id}),
    h('button.danger', {onclick: () => ask(`Refuse the request of ${a.owner}?`, h('p', 'Its reservations are given back.'), 'Yes, refuse it', () => terminate(a).then(visit.refresh))}, 'Refuse'),
  ],
}, h('p.padded.muted', 'No request is waiting.'))));

function usage(site, name) {
  const all = site.capacity[name], free = site.free[name] ?? 0, text = `${quantity(name, free)} of ${quantity(name, all)} free`;
  return h('div.usage', h('span', name), h('span.muted', site.healthy ? text : quantity(name, all)), meter(text, [site.healthy ? 1 - free / all : 0, 'sited']));
}

function controls(visit, site) {
  const url = path`/v1/sites/${site.name}`, report = (title, route, columns) => async () =>
    tell(`${title} ${site.name}`, table(await list(url + route), columns, empty('Nothing has been reserved there yet')));
  return h('footer', h('div.actions',
    action('Check', report('Check of', '/check', {Check: f => f.subject, Result: f => badge(f.failed ? 'failed' : 'healthy'), Detail: f => f.detail})),
    action('Usage', report('Core-hours at', '/report', {
      'Client': u => u.client, '#Reserved': u => number(u.reserved_hours), '#Used': u => number(u.used_hours), '#Idle': u => number(u.idle_hours),
    })),
    action(site.paused ? 'Resume' : 'Pause', () => call(site.paused ? 'DELETE' : 'PUT', `${url}/pause`).then(visit.refresh), {'data-key': url})));
}

const siteCard = (visit, site) => h('div', {style: colourOf(site.name)},
  card(siteTag(site.name), [site.paused && badge('paused'), badge(site.healthy ? 'healthy' : 'unhealthy')], padded(
    site.problem && notice('bad', sentence(site.problem)), site.warning && notice('wary', sentence(site.warning)),
    !site.bookable && notice('quiet', 'Its admin has not opened it to you.'),
    Object.keys(site.capacity).map(name => usage(site, name)),
    facts(['Adapter', site.adapter], ['Speed', `${number(site.speed)}×`],
      ['Price an hour', Object.entries(site.prices ?? {}).map(([name, price]) => `${name}: ${price}`).join(', ')], ['Strays', site.unknown_reservations?.join(', ')])),
  session.admin && controls(visit, site)));

export function sitesPage(visit) {
  visit.follow({everyone: session.admin});
  return [heading('Sites', 'Their health, and what is free now.'), session.admin && approvals(visit),
    visit.region(() => list('/v1/sites'), sites => sites.length ? h('div.cards', sites.map(site => siteCard(visit, site)))
      : card(null, null, empty('There are no sites', 'An admin adds them in the configuration file.')))];
}
