// Teams of people's machines, and one team's members.

import {call, get, list} from '../api.js';
import {h, path} from '../dom.js';
import {commaList, number, percent, sum} from '../format.js';
import {money} from '../money.js';
import {action} from '../parts/action.js';
import {ask, confirmedAction} from '../parts/dialog.js';
import {countField, field, moneyField, problemAt, row} from '../parts/field.js';
import {card, facts, figures, heading, meter, padded} from '../parts/layout.js';
import {describeMachine, machineFields, register} from '../parts/machines.js';
import {empty} from '../parts/notice.js';
import {badge} from '../parts/outcome.js';
import {agreementLink} from '../parts/plan.js';
import {table} from '../parts/table.js';
import {session} from '../session.js';
import {when} from '../time.js';

const EVENTS = 'team.,agreement.';

const reputation = share => [percent(share), meter('Reputation', [share, share < 0.5 ? 'wary' : 'good'])];
const leaderOf = team => team.members.find(member => member.role === 'leader')?.name ?? '–';
const sizeOf = team => `${number(team.members.length)} of ${number(team.limit)}`;

const found = () => ask('Found a team', {
  fields: [
    row(field('Name', 'name', {required: true}), countField('Most machines', 'limit', {value: 100})),
    h('small', 'The least that a machine must have:'),
    row(machineFields()),
    h('small', 'What clients pay for an hour of:'),
    row(moneyField('1 CPU at 1 GHz', 'processor'), moneyField('1 GiB of memory', 'memory'), moneyField('1 GB of disk', 'disk')),
  ],
  label: 'Found',
  submit: async ({name, limit, processor, memory, disk, software, ...needs}) => {
    // A PUT would replace the terms of one's own team of that name.
    const teams = await list('/v1/teams');
    if (teams.some(team => team.name === name)) throw problemAt('name', `There is a team ${name} already.`);
    await register('provider');
    const json = {limit, needs: {...needs, software: commaList(software)}, rates: {processor, memory, disk}};
    await call('PUT', path`/v1/teams/${name}`, {json});
    location.hash = path`#/teams/${name}`;
  },
});

const teamsTable = teams => table(teams, {
  'Team': team => [h('a', {href: path`#/teams/${team.name}`}, team.name), h('small', `founded by ${team.founder}`)],
  'Leader': leaderOf,
  'Takes': team => describeMachine(team.needs) || 'Any machine',
  'Reputation': team => reputation(team.reputation),
  '#Machines': sizeOf,
}, empty('No team has been founded', 'Found one, and machines join it with parley worker.'));

export function teamsPage(visit) {
  visit.follow({type: EVENTS, everyone: session.admin});
  return [
    heading('Teams', 'People’s machines that work together as a site.', action('Found a team', found, {class: 'primary'})),
    card(null, null, visit.region(() => list('/v1/teams'), teamsTable)),
  ];
}

const disbandButton = team => confirmedAction('Disband', {
  question: `Disband ${team.name}?`,
  effect: 'Its members’ agreements end, and what is booked on them is lost.',
  yes: 'Yes, disband it',
  work: async () => {
    await call('DELETE', path`/v1/teams/${team.name}`);
    location.hash = '#/teams';
  },
});

const membersTable = members => table(members, {
  'Machine': m => [m.id ? agreementLink(m) : m.name, h('small', `${m.owner} · ${describeMachine(m.machine)}`)],
  'Role': m => m.role && badge(m.role),
  'State': m => badge(m.down ? 'down' : 'up'),
  'Works': m => [m.hours ? `${m.hours} ${m.zone ?? ''}` : 'All day', h('small', `until ${when(m.until)}`)],
  'Pings': m => [`${number(m.reply_ms)} ms`, h('small', `${number(m.lost)} of ${number(m.pings)} lost`)],
  'Reputation': m => reputation(m.reputation),
  '#An hour': m => [money(m.value), m.wage && h('small', `wage ${money(m.wage)}`)],
}, empty('No machine has joined', ['One joins with ', h('code', 'parley worker'), ', if this team’s proposal is the best that it gets.']));

const termsFacts = ({needs, min_reputation, rates, testing}) => facts(
  ['Takes', `${describeMachine(needs) || 'Any machine'}, from owners with a reputation of ${percent(min_reputation)} or more`],
  ['Base machine', describeMachine(rates.base)],
  ['An hour of that', `${money(rates.processor)} for its processors, ${money(rates.memory)} for its memory and ${money(rates.disk)} for its disk`],
  ['Worker’s share', percent(rates.share)],
  ['Tests', `${testing.to_pass} of the last ${testing.tests} must pass, each with at most ${testing.max_loss}% of ${testing.pings} pings lost`],
);

export function teamPage(visit, name) {
  visit.follow({type: EVENTS, everyone: session.admin});
  return visit.region(() => get(path`/v1/teams/${name}`), team => [
    heading(team.name, [`Founded by ${team.founder}. Book it as the site `, h('code', team.site), '.'],
      (session.admin || team.founder === session.name) && disbandButton(team)),
    figures(
      ['Machines', sizeOf(team), `${number(team.members.filter(m => m.down).length)} down`],
      ['CPUs', number(sum(team.members, m => m.machine.cpus ?? 0))],
      ['Leader', leaderOf(team), `term ${team.term}`],
      ['Reputation', percent(team.reputation), `${number(team.kept)} kept, ${number(team.broken)} broken`]),
    card('Members', null, membersTable(team.members)),
    card('Terms', null, padded(termsFacts(team))),
  ]);
}
