// An agreement's tasks, and the dialog that shows one.

import {h, path} from '../../dom.js';
import {amounts, count, some} from '../../format.js';
import {tell} from '../../parts/dialog.js';
import {facts} from '../../parts/layout.js';
import {empty} from '../../parts/notice.js';
import {badge, taskProgress} from '../../parts/outcome.js';
import {output} from '../../parts/output.js';
import {siteTag} from '../../parts/sites.js';
import {table} from '../../parts/table.js';
import {between, exactly, isBrief, localTimes, period, when} from '../../time.js';

const taskFacts = (task, dependencies) => facts(
  ['State', badge(taskProgress(task))],
  ['Reason', localTimes(task.reason)],
  ['Site', siteTag(task.site)],
  ['Time', period(task.start, task.end)],
  ['Size', amounts(task.resources)],
  ['Nodes', some(task.hosts ?? [])],
  ['Reservation', task.reservation && `${task.reservation} (${task.reservation_state})`],
  ['Waits for', some(dependencies.find(d => d.task === task.name)?.after ?? [])],
  ['Holds up', some(dependencies.filter(d => d.after.includes(task.name)).map(d => d.task))],
  ['Ran in', task.folder],
  ['Attempts', task.attempts],
  ['Exit code', task.exit_code?.toString()],
);

// showTask opens a task's dialog, and returns the region that keeps it current.
export function showTask(visit, current, name) {
  const task = () => current().a.tasks.find(candidate => candidate.name === name);
  const url = path`/v1/agreements/${current().a.id}/tasks/${name}/log`;
  const printed = h('div');
  const region = visit.region(task, now => {
    if (!now) return h('p', 'It is no longer a part of the agreement.');
    if (printed.firstChild) printed.firstChild.refresh();
    else if (now.attempts > 0) printed.append(output(visit, url, () => task() && !task().outcome));
    return taskFacts(now, current().dependencies);
  });
  tell(name, region, printed);
  return region;
}

export function tasksTable({a, dependencies}, onChoose) {
  const after = new Map(dependencies.map(d => [d.task, d.after]));
  const time = a.tasks.some(isBrief) ? exactly : when;
  const waitsFor = ({name}) => {
    const names = after.get(name) ?? ['–'];
    return names.length > 3 ? count(names.length, 'task') : names.join(', ');
  };
  return table(a.tasks, {
    'Task': task => [h('button.link', {onclick: () => onChoose(task)}, task.name), task.reason && h('small', localTimes(task.reason))],
    'State': task => badge(taskProgress(task)),
    'Site': task => [siteTag(task.site), task.leased && h('small', 'in your lease')],
    'Starts': task => time(task.start),
    'Lasts': task => between(task.start, task.end),
    'Size': task => amounts(task.resources),
    'Waits for': after.size > 0 && waitsFor,
  }, empty('It holds no capacity', 'An order has capacity once it trades. A membership or a watched agreement has none.'));
}
