// What a bag of tasks adds to an agreement and to a quote.

import {list} from '../api.js';
import {h, path} from '../dom.js';
import {exactly, localTimes, money, number} from '../format.js';
import {chart} from '../parts/chart.js';
import {tell} from '../parts/form.js';
import {badge, card, meter, padded} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {output} from '../parts/output.js';
import {siteTag} from '../parts/sites.js';
import {table} from '../parts/table.js';

const describe = tally => ['succeeded', 'running', 'failed', 'skipped'].filter(kind => tally[kind]).map(kind => `${number(tally[kind])} ${kind}`).join(', ') || 'none has started';

const progress = tally => meter(describe(tally),
  ...Object.entries({succeeded: 'good', running: 'busy', failed: 'bad', skipped: 'quiet'}).map(([kind, tone]) => [tally[kind] / tally.tasks, tone]));

export const bagFigures = bag => ['Tasks', number(bag.tasks), [describe(bag), progress(bag)]];

export function bagPanel(visit, current) {
  const url = path`/v1/agreements/${current().id}/tasks`;
  const showLog = ({name}) => tell(`Task ${name}`, output(visit, url + path`/${name}/log`));
  let wanted = 1;
  const region = visit.region(async () => [current().bag, await list(url, {}, wanted)], ([bag, tasks]) => [
    table(bag.groups ?? [], {'Group': group => group.name, '#Tasks': group => number(group.tasks), 'Progress': group => [describe(group), progress(group)]}),
    table(tasks, {
      'Task': task => [task.attempts ? h('button.link', {onclick: () => showLog(task)}, task.name) : task.name, task.reason && h('small', localTimes(task.reason))],
      'Group': bag.groups && (task => task.group), 'State': task => badge(task.phase), 'Site': task => task.site && siteTag(task.site),
      '#Attempts': task => task.attempts, '#Exit code': task => task.exit_code,
    }, empty('It has no tasks yet')),
    tasks.more && h('footer', `${number(tasks.length)} of ${number(bag.tasks)} are loaded.`,
      h('button', {onclick: () => { wanted = tasks.length + 1; region.refresh(); }}, 'Load more')),
  ]);
  return region;
}

// tradeOffs shows a quote's plans that no other beats in both end and cost.
export const tradeOffs = (points, onChoose) => points?.length > 1 && card('Deadline against cost', null,
  padded(chart([{name: 'Cost', points: points.map(point => [point.end, Number(point.cost)])}], money)),
  table(points, {'It can end by': point => exactly(point.end), '#For': point => money(point.cost), '_Choose': point => h('button', {onclick: () => onChoose(point)}, 'Quote this')}));
