// Times and lengths: how they are shown, in the viewer's zone, and how they are typed. Both are in milliseconds.

import {number} from './format.js';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function timeFormat(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return time => format.format(new Date(time));
}

const DATE = {month: 'short', day: 'numeric'};
const CLOCK = {hour: '2-digit', minute: '2-digit'};

// dated gives the year only if it is another.
function dated(options) {
  const thisYear = timeFormat({...DATE, ...options});
  const otherYear = timeFormat({year: 'numeric', ...DATE, ...options});
  return time => {
    if (!time) return '–';
    return new Date(time).getFullYear() === new Date().getFullYear() ? thisYear(time) : otherYear(time);
  };
}

export const clock = timeFormat(CLOCK);
export const exactClock = timeFormat({...CLOCK, second: '2-digit'});
export const day = dated({});
export const when = dated(CLOCK);
export const exactly = dated({...CLOCK, second: '2-digit'});

// isBrief reports whether something is so short that its times need their seconds.
export const isBrief = ({start, end}) => new Date(end) - new Date(start) < 5 * MINUTE;

export function period(start, end) {
  const [date, time] = isBrief({start, end}) ? [exactly, exactClock] : [when, clock];
  const sameDay = new Date(start).toDateString() === new Date(end).toDateString();
  return `${date(start)} – ${sameDay ? time(end) : date(end)}`;
}

// length gives a length in its two largest units.
export function length(ms) {
  if (ms < 10 * SECOND) return `${number(ms / SECOND)} s`;
  const parts = [[ms / DAY, 'd'], [ms % DAY / HOUR, 'h'], [ms % HOUR / MINUTE, 'min'], [ms % MINUTE / SECOND, 's']];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => `${Math.floor(n)} ${unit}`).join(' ');
}

export const between = (start, end) => length(new Date(end) - new Date(start));

const UNITS = [
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(d|days?)$/, DAY],
  [/^(w|weeks?)$/, 7 * DAY],
];

// parseLength reads "2 hours", "1h30m" or "1:30:00". It returns NaN for anything else, such as a number with no unit.
export function parseLength(text) {
  const clockwise = /^(\d+):([0-5]\d):([0-5]\d)$/.exec(text);
  if (clockwise) return clockwise[1] * HOUR + clockwise[2] * MINUTE + clockwise[3] * SECOND;
  let total = 0;
  const rest = text.toLowerCase().replace(/(\d*\.?\d+)\s*([a-z]+)\s*/g, (_, n, word) => {
    const [, unit] = UNITS.find(([spelling]) => spelling.test(word)) ?? [];
    total += n * unit;
    return '';
  });
  return rest === '' ? total : NaN;
}

// stamp gives a time as the service takes it.
export const stamp = time => new Date(time).toISOString().replace(/\.\d+/, '');

// wallTime gives a time as a datetime-local input takes it.
export function wallTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * MINUTE).toISOString().slice(0, 16);
}

// localTimes rewrites the times in the service's words, which are in UTC. A name is in quotes there, and stays.
export const localTimes = (text = '') => text.replace(/"[^"]*"|(?<!\S)(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)/g,
  (found, time) => Date.parse(time) ? exactly(time) : found);
