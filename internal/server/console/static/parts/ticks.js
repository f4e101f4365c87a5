// The round times at which an axis has its labels.

import {DAY, HOUR, MINUTE, SECOND, clock, exactClock, timeFormat} from '../time.js';

const TICK_PIXELS = 84;
const STEPS = [
  ...[1, 5, 15, 30].map(n => n * SECOND),
  ...[1, 5, 15, 30].map(n => n * MINUTE),
  ...[1, 2, 3, 6, 12].map(n => n * HOUR),
  ...[1, 2, 7, 14, 30, 90, 360, 1800].map(n => n * DAY),
];

const day = timeFormat({month: 'short', day: 'numeric'});
const month = timeFormat({month: 'short', year: 'numeric'});

const offsetAt = time => new Date(time).getTimezoneOffset() * MINUTE;

function* monthStarts(from, to, months) {
  const year = new Date(from).getFullYear();
  for (let n = 0; new Date(year, n) <= to; n += months) yield new Date(year, n).getTime();
}

// Counting in wall time keeps ticks on the hour across a change of the clocks.
function* wallSteps(from, to, step) {
  const first = Math.floor((from - offsetAt(from)) / step) * step;
  for (let wall = first; wall <= to - offsetAt(to); wall += step) yield wall + offsetAt(wall + offsetAt(wall));
}

// ticks returns round times by the viewer's clock, as {time, label, major}.
export function ticks(from, to, width) {
  const step = STEPS.find(candidate => candidate / (to - from) * width >= TICK_PIXELS) ?? STEPS.at(-1);
  const months = Math.floor(step / (30 * DAY));
  const times = new Set(months ? monthStarts(from, to, months) : wallSteps(from, to, step));
  return [...times].filter(time => time >= from && time <= to).map(time => {
    if (months) return {time, label: month(time)};
    const isMidnight = (time - offsetAt(time)) % DAY === 0;
    if (isMidnight) return {time, label: day(time), major: step < DAY};
    return {time, label: step < MINUTE ? exactClock(time) : clock(time)};
  });
}
