// The tasks of a bag.

import {list} from '../../api.js';
import {h, path} from '../../dom.js';
import {number} from '../../format.js';
import {tell} from '../../parts/dialog.js';
import {empty} from '../../parts/notice.js';
import {badge, isOver, showTally, tallyOfBag} from '../../parts/outcome.js';
import {output} from '../../parts/output.js';
import {siteTag} from '../../parts/sites.js';
import {table} from '../../parts/table.js';
import {localTimes} from '../../time.js';

const groupsTable = groups => table(groups, {
  'Group': group => group.name,
  '#Tasks': group => number(group.tasks),
  'Progress': group => showTally(tallyOfBag(group)),
});

const tasksTable = (bag, tasks, showLog) => table(tasks, {
  'Task': task => [
    task.attempts ? h('button.link', {onclick: () => showLog(task)}, task.name) : task.name,
    task.reason && h('small', localTimes(task.reason)),
  ],
  'Group': bag.groups && (task => task.group),
  'State': task => badge(task.phase === 'succeeded' ? 'done' : task.phase),
  'Site': task => task.site && siteTag(task.site),
  '#Attempts': task => task.attempts,
  '#Exit code': task => task.exit_code,
}, empty('It has no tasks yet'));

export function bagPanel(visit, current) {
  const url = path`/v1/agreements/${current().a.id}/tasks`;
  const showLog = ({name}) => tell(`Task ${name}`, output(visit, url + path`/${name}/log`, () => !isOver(current().a)));
  let wanted = 1;
  const loadMore = tasks => {
    wanted = tasks.length + 1;
    region.refresh();
  };
  const region = visit.region(async () => [current().a.bag, await list(url, {}, wanted)], ([bag, tasks]) => [
    groupsTable(bag.groups ?? []),
    tasksTable(bag, tasks, showLog),
    tasks.more && h('footer', `${number(tasks.length)} of ${number(bag.tasks)} are loaded.`, h('button', {onclick: () => loadMore(tasks)}, 'Load more')),
  ]);
  return region;
}
