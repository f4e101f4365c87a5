// Numbers and times as text, in the viewer's language and zone.

export const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function timeFormat(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return time => format.format(new Date(time));
}

const DATE = {month: 'short', day: 'numeric'}, CLOCK = {hour: '2-digit', minute: '2-digit'};

// dated gives the year only if it is another.
function dated(options) {
  const thisYear = timeFormat({...DATE, ...options}), otherYear = timeFormat({year: 'numeric', ...DATE, ...options});
  return time => time ? (new Date(time).getFullYear() === new Date().getFullYear() ? thisYear : otherYear)(time) : '–';
}

export const clock = timeFormat(CLOCK), when = dated(CLOCK), exactly = dated({...CLOCK, second: '2-digit'});

export function period(start, end) {
  const sameDay = new Date(start).toDateString() === new Date(end).toDateString();
  return `${when(start)} – ${sameDay ? clock(end) : when(end)}`;
}

// length gives milliseconds in their two largest units.
export function length(ms) {
  if (ms < 10 * SECOND) return `${number(ms / SECOND)} s`;
  const parts = [[ms / DAY, 'd'], [ms % DAY / HOUR, 'h'], [ms % HOUR / MINUTE, 'min'], [ms % MINUTE / SECOND, 's']];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => `${Math.floor(n)} ${unit}`).join(' ');
}

export const between = (start, end) => length(new Date(end) - new Date(start));

export const number = new Intl.NumberFormat(undefined, {maximumFractionDigits: 2}).format;
export const percent = new Intl.NumberFormat(undefined, {style: 'percent'}).format;
export const price = new Intl.NumberFormat(undefined, {minimumFractionDigits: 2, maximumFractionDigits: 4}).format;
// An amount comes as a string, which Intl formats without rounding it to a float.
export const money = amount => amount == null ? '–' : price(amount);

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const quantity = (name, n) => name === 'memory' ? `${number(n / 2 ** 30)} GiB` : number(n);
export const amounts = all => Object.entries(all ?? {}).map(([name, n]) =>
  name === 'memory' ? quantity(name, n) : `${number(n)} ${n === 1 ? name.replace(/^(core|node|gpu)s$/, '$1') : name}`).join(', ');

// localTimes rewrites the times in the service's words, which are in UTC. A name is in quotes there, and stays.
export const localTimes = (text = '') => text.replace(/"[^"]*"|(?<!\S)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, found => Date.parse(found) && found[0] !== '"' ? exactly(found) : found);

export const sentence = text => text.charAt(0).toUpperCase() + localTimes(text.slice(1));

// nameOf calls an agreement that has no name by the end of its id, since ids start alike.
export const nameOf = ({name, id, agreement}) => name || `Agreement ${(id ?? agreement).slice(-8)}`;
