// Extending an agreement: first which task and by how much, and then whether it is worth its cost.

import {Problem, call} from '../../api.js';
import {path} from '../../dom.js';
import {nameOf} from '../../format.js';
import {cents, minus, money} from '../../money.js';
import {ask, confirm} from '../../parts/dialog.js';
import {lengthField, select} from '../../parts/field.js';
import {facts} from '../../parts/layout.js';
import {report} from '../../parts/notice.js';
import {taskProgress} from '../../parts/outcome.js';
import {SECOND, length, when} from '../../time.js';

const MOST_TASKS = 500;

// taskField offers the tasks that are not over, by start. So it begins on one that is running, if any is.
function taskField(a) {
  const open = a.tasks.filter(task => !task.outcome).sort((x, y) => Date.parse(x.start) - Date.parse(y.start));
  const describe = task => `${task.name} (${taskProgress(task)}, ends ${when(task.end)})`;
  return select('Task', 'task', open.slice(0, MOST_TASKS).map(task => [task.name, describe(task)]));
}

function confirmCost(visit, a, query, quoted) {
  const url = path`/v1/agreements/${a.id}`;
  const more = minus(quoted.cost, a.cost);
  const task = quoted.tasks.find(candidate => candidate.name === query.task);
  let sent = false;
  confirm({
    question: `Extend ${query.task ?? nameOf(a)} by ${length(query.extend * SECOND)}?`,
    effect: facts(
      ['The task ends', task && when(task.end)],
      ['The agreement ends', when(quoted.end)],
      ['Extra cost', cents(more) > 0 ? `${money(more)}, which makes ${money(quoted.cost)} in all` : 'None']),
    yes: cents(more) > 0 ? `Yes, pay ${money(more)}` : 'Yes, extend it',
    danger: false,
    work: async key => {
      // After a lost answer, a quote would be for a second extension.
      const latest = sent ? quoted : await call('POST', `${url}/quotes`, {query});
      if (cents(latest.cost) > cents(quoted.cost)) throw new Problem({detail: `Nothing was changed: it would now cost ${money(latest.cost)} in all.`});
      sent = true;
      await call('POST', `${url}/renegotiation`, {query, key});
      visit.refresh();
      report('It is extended.');
    },
  });
}

export const extend = (visit, a) => ask(`Extend ${nameOf(a)}`, {
  fields: [!a.standby && a.tasks.length > 1 && taskField(a), lengthField('By', 'extend', {required: true, value: '30 min'})],
  label: 'Show the cost',
  submit: async query => {
    const quoted = await call('POST', path`/v1/agreements/${a.id}/quotes`, {query});
    return () => confirmCost(visit, a, query, quoted);
  },
});
