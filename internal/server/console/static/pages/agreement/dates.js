// The dates of a series, with those that could not be booked.

import {h} from '../../dom.js';
import {badge, showTally, tallyOf} from '../../parts/outcome.js';
import {sentence} from '../../parts/problem.js';
import {sitesOf} from '../../parts/sites.js';
import {table} from '../../parts/table.js';
import {period} from '../../time.js';

// A task of a series is named like model@2031-03-07, and has the name without the date as its service.
const dateOf = task => task.service && /@(\d{4}-\d\d-\d\d)$/.exec(task.name)?.[1];

export const isSeries = a => a.missed?.length > 0 || a.tasks.some(dateOf);

function progressOfDate(tally) {
  if (tally.failed) return 'failed';
  if (tally.done === tally.tasks) return 'done';
  if (tally.done + tally.skipped + tally.cancelled === tally.tasks) return tally.cancelled ? 'cancelled' : 'skipped';
  return tally.running + tally.done > 0 ? 'running' : 'booked';
}

function datesOf(a) {
  const booked = [...Map.groupBy(a.tasks.filter(dateOf), dateOf)].map(([name, tasks]) => ({name, tasks, tally: tallyOf(tasks)}));
  const missed = (a.missed ?? []).map(({date, cause}) => ({name: date, cause}));
  return [...booked, ...missed].sort((x, y) => x.name.localeCompare(y.name));
}

const spanOf = tasks => period(tasks.map(task => task.start).sort()[0], tasks.map(task => task.end).sort().at(-1));

export const datesPanel = (visit, current) => visit.region(() => datesOf(current().a), dates => table(dates, {
  Date: date => [date.name, date.cause && h('small', `${sentence(date.cause)}. Parley keeps trying to book it.`)],
  State: date => badge(date.tasks ? progressOfDate(date.tally) : 'missed'),
  Time: date => date.tasks ? spanOf(date.tasks) : '–',
  Sites: date => date.tasks ? sitesOf(date.tasks) : '–',
  Tasks: date => date.tasks ? showTally(date.tally) : '–',
}));
