// The one way to say how something stands or has ended. WS-Agreement's states are not shown
// for work, since Complete and Completed are also the states of what has failed or never ran.

import {h} from '../dom.js';
import {number} from '../format.js';
import {HOUR} from '../time.js';
import {meter} from './layout.js';

const TONES = {
  good: ['done', 'succeeded', 'traded', 'fulfilled', 'met', 'healthy', 'passed', 'open', 'up', 'confirmed'],
  busy: ['booked', 'running', 'starting', 'on the book', 'leader'],
  wary: ['pending', 'held', 'paused', 'uncovered', 'unconfirmed'],
  bad: ['failed', 'rejected', 'violated', 'missed', 'unhealthy', 'lost', 'down'],
};

export const toneOf = word => Object.keys(TONES).find(tone => TONES[tone].includes(word)) ?? 'quiet';

export const badge = word => h(`span.badge.${toneOf(word)}`, word);

export const isOrder = a => a.template.startsWith('market/');
export const isOver = a => ['Complete', 'Terminated', 'Rejected'].includes(a.state);

function orderProgress(a) {
  if (a.tasks.length) return 'traded';
  return {Pending: 'on the book', Terminated: 'withdrawn'}[a.state] ?? 'not traded';
}

export const progressOf = a => isOrder(a) ? orderProgress(a) : a.progress;

export function taskProgress(task) {
  if (task.outcome) return task.outcome;
  if (task.reservation_state === 'lost') return 'lost';
  return task.phase ?? {NotReady: 'booked', Ready: 'running', Completed: 'done'}[task.state];
}

export const guaranteeProgress = ({state}) => ({Fulfilled: 'fulfilled', Violated: 'violated'})[state] ?? 'not decided';

// coreHours returns what a task of an agreement holds, or held before it was given up.
export function coreHours(task, a) {
  if (task.outcome === 'skipped' || a.state === 'Rejected') return 0;
  const end = Math.min(Date.parse(task.end), a.ended ? Date.parse(a.ended) : Infinity);
  return (task.resources.cores ?? 0) * Math.max(0, end - Date.parse(task.start)) / HOUR;
}

const TALLIED = ['done', 'running', 'failed', 'skipped', 'cancelled'];

// A tally has the number of tasks, and how many of them have each progress.
export function tallyOf(tasks) {
  const groups = Object.groupBy(tasks, taskProgress);
  return {tasks: tasks.length, ...Object.fromEntries(TALLIED.map(word => [word, groups[word]?.length ?? 0]))};
}

export const tallyOfBag = bag => ({...bag, done: bag.succeeded});

// showTally gives a tally in words and as a bar.
export function showTally(tally) {
  const present = TALLIED.filter(word => tally[word]);
  const words = present.map(word => `${number(tally[word])} ${word}`).join(', ') || 'none has started';
  return [words, meter(words, ...present.map(word => [tally[word] / tally.tasks, toneOf(word)]))];
}
