// Teams of people's machines, and one team's members.

import {Problem, call, get, list, session} from '../api.js';
import {h, path} from '../dom.js';
import {money, number, percent, when} from '../format.js';
import {ask, countField, field, moneyField, row} from '../parts/form.js';
import {badge, card, facts, figures, heading, meter, padded} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {table} from '../parts/table.js';
import {describeResource, register, resourceFields, words} from './registry.js';

const EVENTS = 'team.,agreement.';

const reputation = share => [percent(share), meter('Reputation', [share, share < 0.5 ? 'wary' : 'good'])];
const leaderOf = team => team.members.find(member => member.role === 'leader')?.name ?? '–';

const found = () => ask('Found a team', [
  row(field('Name', 'name', {required: true}), countField('Most machines', 'limit', {value: 100})),
  h('small', 'The least that a machine must have:'), row(resourceFields(), field('Software', 'software')),
  h('small', 'What clients pay for an hour of:'), row(moneyField('1 CPU at 1 GHz', 'processor'), moneyField('1 GiB of memory', 'memory'), moneyField('1 GB of disk', 'disk')),
], 'Found', async ({name, limit, processor, memory, disk, software, ...needs}) => {
  // A PUT would replace the terms of one's own team of that name.
  if ((await list('/v1/teams')).some(team => team.name === name)) throw new Problem({detail: `There is a team ${name} already.`});
  await register('provider');
  await call('PUT', path`/v1/teams/${name}`, {json: {limit, needs: {...needs, software: words(software)}, rates: {processor, memory, disk}}});
  location.hash = path`#/teams/${name}`;
});

export function teamsPage(visit) {
  visit.follow({type: EVENTS, everyone: session.admin});
  return [heading('Teams', 'People’s machines that work together as a site.', h('button.primary', {onclick: found}, 'Found a team')),
    card(null, null, visit.region(() => list('/v1/teams'), teams => table(teams, {
      'Team': team => [h('a', {href: path`#/teams/${team.name}`}, team.name), h('small', `founded by ${team.founder}`)], 'Leader': leaderOf,
      'Takes': team => describeResource(team.needs) || 'Any machine', 'Reputation': team => reputation(team.reputation),
      '#Machines': team => `${number(team.members.length)} of ${number(team.limit)}`,
    }, empty('No team has been founded', 'Found one, and machines join it with parley worker.'))))];
}

const disband = (team, url) => ask(`Disband ${team.name}?`, h('p', 'Its members’ agreements end, and what is booked on them is lost.'), 'Yes, disband it', async () => {
  await call('DELETE', url);
  location.hash = '#/teams';
});

const membersTable = members => table(members, {
  'Machine': m => [m.id ? h('a', {href: path`#/agreements/${m.id}`}, m.name) : m.name, h('small', `${m.owner} · ${describeResource(m.machine)}`)],
  'Role': m => m.role && badge(m.role), 'State': m => badge(m.down ? 'down' : 'up'),
  'Works': m => [m.hours ? `${m.hours} ${m.zone ?? ''}` : 'All day', h('small', `until ${when(m.until)}`)],
  'Pings': m => [`${number(m.reply_ms)} ms`, h('small', `${number(m.lost)} of ${number(m.pings)} lost`)], 'Reputation': m => reputation(m.reputation),
  '#An hour': m => [money(m.value), m.wage && h('small', `wage ${money(m.wage)}`)],
}, empty('No machine has joined', ['One joins with ', h('code', 'parley worker'), ', if this team’s proposal is the best that it gets.']));

export function teamPage(visit, name) {
  const url = path`/v1/teams/${name}`;
  visit.follow({type: EVENTS, everyone: session.admin});
  return visit.region(() => get(url), team => {
    const {rates, testing, members} = team;
    return [
      heading(team.name, [`Founded by ${team.founder}. Book it as the site `, h('code', team.site), '.'],
        (session.admin || team.founder === session.name) && h('button.danger', {onclick: () => disband(team, url)}, 'Disband')),
      figures(['Machines', `${number(members.length)} of ${number(team.limit)}`, `${number(members.filter(m => m.down).length)} down`],
        ['CPUs', number(members.reduce((sum, m) => sum + (m.machine.cpus ?? 0), 0))], ['Leader', leaderOf(team), `term ${team.term}`],
        ['Reputation', percent(team.reputation), `${number(team.kept)} kept, ${number(team.broken)} broken`]),
      card('Members', null, membersTable(members)),
      card('Terms', null, padded(facts(['Takes', `${describeResource(team.needs) || 'Any machine'}, from owners with a reputation of ${percent(team.min_reputation)} or more`],
        ['Base machine', describeResource(rates.base)],
        ['An hour of that', `${money(rates.processor)} for its processors, ${money(rates.memory)} for its memory and ${money(rates.disk)} for its disk`],
        ['Worker’s share', percent(rates.share)],
        ['Tests', `${testing.to_pass} of the last ${testing.tests} must pass, each with at most ${testing.max_loss}% of ${testing.pings} pings lost`]))),
    ];
  });
}
