// One agreement, of any kind.

import {find, list} from '../../api.js';
import {h, path, put} from '../../dom.js';
import {nameOf} from '../../format.js';
import {card, heading, tabs} from '../../parts/layout.js';
import {empty} from '../../parts/notice.js';
import {badge, isOrder, progressOf} from '../../parts/outcome.js';
import {planFigures, remarks} from '../../parts/plan.js';
import {table} from '../../parts/table.js';
import {timeline} from '../../parts/timeline.js';
import {exactly, localTimes, when} from '../../time.js';
import {bagPanel} from './bag.js';
import {controls} from './controls.js';
import {datesPanel, isSeries} from './dates.js';
import {filesPanel} from './files.js';
import {loadOrder, orderControls, orderSummary} from './order.js';
import {runsPanel} from './standby.js';
import {showTask, tasksTable} from './tasks.js';
import {costPanel, guaranteesPanel, xmlPanel} from './terms.js';

const MOST_EVENTS = 5000;
const MOST_VIOLATIONS = 1000;

// loader returns a function that loads all that the page shows, or null if there is no such agreement.
function loader(id) {
  const url = path`/v1/agreements/${id}`;
  let graph = {};
  return async () => {
    const a = await find(url);
    if (!a) return null;
    // Dependencies change only with the terms, when a pending offer is booked, or when a series moves on.
    const version = `${a.revision} ${a.tasks.length} ${a.tasks[0]?.name}`;
    const [dependencies, violations, trade] = await Promise.all([
      graph.version === version ? graph.dependencies : list(`${url}/dependencies`),
      list(`${url}/violations`, {}, MOST_VIOLATIONS),
      isOrder(a) ? loadOrder(a) : null,
    ]);
    graph = {version, dependencies};
    return {a, dependencies, violations, trade};
  };
}

function summary(visit, {a, violations, trade}) {
  const title = [nameOf(a), badge(progressOf(a))];
  const origin = [`${a.template} · ${a.owner} · made ${when(a.created)} · `, h('code', a.id)];
  if (trade) return [heading(title, origin, orderControls(visit, a, trade)), orderSummary(a, trade)];
  return [heading(title, origin, controls(visit, a)), remarks(a), planFigures(a, violations)];
}

const eventsTable = events => table(events.toReversed(), {
  Time: event => exactly(event.time),
  Event: event => h('code', event.type),
  Detail: event => localTimes(event.detail),
}, empty('No events are kept of it'));

const missing = () => card(null, null, empty('You have no such agreement', 'It may be another client’s, or have ended too long ago to be kept.',
  h('a.button', {href: '#/agreements'}, 'Go to your agreements')));

export function agreementPage(visit, id) {
  let state; // what was last loaded
  let events = [];
  let openTask;
  const current = () => state;
  const choose = task => { openTask = showTask(visit, current, task.name); };
  const chart = timeline(visit.signal, choose);
  const top = h('div.stack');
  const tasks = h('div');
  const page = h('div.stack');

  function panels(a) {
    const isWorkflow = !a.bag && !a.standby && !a.member && !isOrder(a);
    return tabs({
      ...a.bag && {Tasks: () => bagPanel(visit, current)},
      ...a.standby && {Runs: () => runsPanel(visit, current)},
      ...isSeries(a) && {Dates: () => datesPanel(visit, current)},
      [isWorkflow ? 'Tasks' : 'Capacity']: () => tasks,
      ...isWorkflow && {Files: () => filesPanel(visit, current)},
      Guarantees: () => guaranteesPanel(visit, current),
      Events: () => visit.region(() => events, eventsTable),
      ...!isOrder(a) && {Cost: () => costPanel(visit, current)},
      XML: () => xmlPanel(visit, current),
    });
  }

  return visit.region(loader(id), loaded => {
    if (!loaded) return missing();
    state = loaded;
    document.title = `${nameOf(state.a)} · Parley`;
    put(top, summary(visit, state));
    put(tasks, tasksTable(state, choose));
    chart.update(state.a.tasks, state.dependencies);
    if (page.firstChild) {
      // The open panel and the open task may have been drawn before the agreement had loaded.
      page.lastChild.refresh();
      if (openTask?.isConnected) openTask.refresh();
      return page;
    }
    visit.follow({agreement: id, after: 0}, more => { events = events.concat(more).slice(-MOST_EVENTS); });
    return put(page, top, chart, panels(state.a));
  });
}
