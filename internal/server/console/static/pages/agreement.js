// One agreement, of any kind.

import {call, get, list, session} from '../api.js';
import {h, path, put} from '../dom.js';
import {amounts, between, count, exactly, localTimes, money, nameOf, number, period, sentence, when} from '../format.js';
import {action, ask, field, tell} from '../parts/form.js';
import {badge, facts, figures, heading, tabs} from '../parts/layout.js';
import {empty, notice} from '../parts/notice.js';
import {output} from '../parts/output.js';
import {siteTag} from '../parts/sites.js';
import {table} from '../parts/table.js';
import {stateOf, timeline} from '../parts/timeline.js';
import {bagFigures, bagPanel} from './bag.js';
import {costPanel, guaranteesPanel, xmlPanel} from './terms.js';
import {runsPanel, standbyFigures, triggerButton} from './standby.js';

const MOST_EVENTS = 5000;

export const approve = a => call('POST', path`/v1/holds/${a.id}/accept`);
export const terminate = a => call('DELETE', path`/v1/agreements/${a.id}`);

export const remarks = a => [
  a.problem && notice(a.state === 'Pending' ? 'wary' : 'bad', sentence(a.problem)),
  a.expires && a.state === 'Pending' ? notice('wary', `It is held${a.needs_approval ? ' for an admin’s approval' : ''} until ${exactly(a.expires)}.`)
    : a.warnings?.slice(0, 5).map(warning => notice('wary', sentence(warning))),
  a.notes && notice('quiet', h('div', a.notes.map(note => h('p', sentence(note))))),
];

export function planFigures(a) {
  const done = a.tasks.filter(task => task.state === 'Completed').length, broken = a.guarantees.filter(g => g.state === 'Violated').length;
  const sites = count(new Set(a.tasks.map(task => task.site)).size, 'site');
  const work = a.member ? ['Team', h('a', {href: path`#/teams/${a.member.team}`}, a.member.team), `${a.member.name}, for ${money(a.member.wage)} an hour`]
    : a.bag ? bagFigures(a.bag) : a.standby ? standbyFigures(a.standby) : ['Tasks', number(a.tasks.length), a.id ? `${number(done)} ended, at ${sites}` : `at ${sites}`];
  return figures(a.start && ['Starts', when(a.start)], a.end && ['Ends', when(a.end), a.start && `after ${between(a.start, a.end)}`], work,
    a.id && ['Guarantees', number(a.guarantees.length), broken ? `${number(broken)} violated` : 'none violated'], ['Cost', a.cost == null ? 'Free' : money(a.cost)]);
}

function controls(visit, a) {
  if (!['Pending', 'Observed'].includes(a.state)) return [];
  const then = work => async (...given) => { await work(...given); visit.refresh(); };
  const order = a.template.startsWith('market/');
  const end = (label, question, effect, answer) =>
    h('button.danger', {onclick: () => ask(`${question} ${nameOf(a)}?`, h('p', effect), answer, then(() => terminate(a)))}, label);
  return [
    a.state === 'Pending' && a.expires && (session.admin || !a.needs_approval) &&
      action(a.needs_approval ? 'Approve' : 'Accept', then(() => approve(a)), {class: 'primary'}),
    a.state === 'Observed' && a.standby && triggerButton(visit, a),
    a.state === 'Observed' && !order && !a.bag && a.tasks.length > 0 && h('button', {onclick: () => ask('Extend the agreement',
      field('By', 'extend', {required: true, value: '30m', hint: 'Such as 90s, 1h30m or 2d.'}), 'Extend',
      then((query, key) => call('POST', path`/v1/agreements/${a.id}/renegotiation`, {query, key})))}, 'Extend'),
    !order && end('Cancel agreement', 'Cancel', 'What runs is stopped, and what it holds is given back. This cannot be undone.', 'Yes, cancel it'),
    // Only a bid has a cost, and once it has traded nothing of it is on the book.
    order && a.cost == null && end('Withdraw', 'Withdraw', 'What has not been traded leaves the book. A trade is final.', 'Yes, withdraw it'),
  ];
}

function showTask(visit, a, task, dependencies) {
  const some = names => names.slice(0, 20).join(', ') + (names.length > 20 ? ` and ${number(names.length - 20)} more` : '');
  tell(task.name, facts(['State', badge(stateOf(task))], ['Reason', localTimes(task.reason)], ['Site', siteTag(task.site)], ['Time', period(task.start, task.end)],
    ['Size', amounts(task.resources)], ['Nodes', some(task.hosts ?? [])], ['Reservation', task.reservation && `${task.reservation} (${task.reservation_state})`],
    ['Waits for', some(dependencies.find(d => d.task === task.name)?.after ?? [])],
    ['Holds up', some(dependencies.filter(d => d.after.includes(task.name)).map(d => d.task))],
    ['Attempts', task.attempts], ['Exit code', task.exit_code?.toString()]),
  task.attempts > 0 && output(visit, path`/v1/agreements/${a.id}/tasks/${task.name}/log`));
}

const tasksTable = ({a, dependencies}, onChoose) => {
  const after = new Map(dependencies.map(d => [d.task, d.after]));
  return table(a.tasks, {
    'Task': task => [h('button.link', {onclick: () => onChoose(task)}, task.name), task.reason && h('small', localTimes(task.reason))],
    'State': task => [badge(stateOf(task)), task.reservation_state === 'lost' && badge('lost')],
    'Site': task => [siteTag(task.site), task.leased && h('small', 'leased')],
    'Starts': task => when(task.start),
    'Lasts': task => between(task.start, task.end),
    'Size': task => amounts(task.resources),
    'Waits for': after.size > 0 && (({name}) => after.get(name)?.length > 3 ? count(after.get(name).length, 'task') : after.get(name)?.join(', ') ?? '–'),
  }, empty('It holds no capacity', 'An order has tasks once it trades. A membership or a watched agreement has none.'));
};

const eventsTable = events => table(events.toReversed(), {
  Time: event => exactly(event.time), Event: event => h('code', event.type), Detail: event => localTimes(event.detail),
}, empty('No events are kept of it'));

export function agreementPage(visit, id) {
  const url = path`/v1/agreements/${id}`, top = h('div.stack'), page = h('div.stack');
  let now, events = [], graph = {};
  const choose = task => showTask(visit, now.a, task, now.dependencies), chart = timeline(visit.signal, choose);
  // Dependencies change only with the terms, or when a pending offer is booked.
  const version = a => `${a.revision} ${a.tasks.length}`, loadGraph = () => list(`${url}/dependencies`);
  const load = async () => {
    const [a, first] = await Promise.all([get(url), !graph.version && loadGraph()]);
    if (graph.version !== version(a)) graph = {version: version(a), dependencies: first || await loadGraph()};
    return {a, dependencies: graph.dependencies};
  };

  const tasks = h('div'), current = () => now.a;
  const panels = a => tabs({
    ...a.bag && {Tasks: () => bagPanel(visit, current)},
    ...a.standby && {Runs: () => runsPanel(visit, current)},
    [a.bag || a.standby ? 'Capacity' : 'Tasks']: () => tasks,
    Guarantees: () => guaranteesPanel(visit, current),
    Events: () => visit.region(() => events, eventsTable),
    Cost: () => costPanel(visit, current),
    XML: () => xmlPanel(visit, current),
  });
  return visit.region(load, data => {
    const {a} = now = data;
    document.title = `${nameOf(a)} · Parley`;
    put(top, heading([nameOf(a), badge(a.state)], [`${a.template} · ${a.owner} · made ${when(a.created)} · `, h('code', a.id)], controls(visit, a)),
      remarks(a), planFigures(a));
    put(tasks, tasksTable(data, choose));
    chart.update(a.tasks, data.dependencies);
    if (page.firstChild) {
      page.lastChild.refresh(); // the open panel may have loaded before the agreement did
      return page;
    }
    visit.follow({agreement: id, after: 0}, more => events = events.concat(more).slice(-MOST_EVENTS));
    return put(page, top, chart, panels(a));
  });
}
