// Every site over time: how full it is, and the viewer's own bookings by name.

import {call, get, list, session} from '../api.js';
import {h, path, put, svg} from '../dom.js';
import {DAY, HOUR, SECOND, count, nameOf, number, percent, period, when} from '../format.js';
import {Viewport, everySecond, painter} from '../parts/axis.js';
import {action, ask, field, tell} from '../parts/form.js';
import {badge, card, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {colourOf, siteTag} from '../parts/sites.js';

const LOAD = 56, LANE = 24, MOST_LANES = 6, STEP_PIXELS = 3, LETTER = 6.6, LONGEST_NAME = 180;
const RANGES = {Hour: HOUR, Day: DAY, Week: 7 * DAY, Month: 30 * DAY};

const around = span => [Date.now() - span / 8, Date.now() + span * 7 / 8];
let lastSeen; // coming back from an agreement shows the same time

// lanes gives each booking the first lane in which it has room. If named, a name that is too long for its bar gets room beside it.
function lanes(bookings, viewport, width, named) {
  const last = [];
  return bookings.flatMap(booking => {
    const box = viewport.box(booking.start, booking.end, width);
    if (!box) return [];
    const room = Math.min(LONGEST_NAME, LETTER * nameOf(booking).length + 14), end = box.x + box.width;
    const placed = {booking, box, beside: named && room > box.width && end + room < width ? room : 0};
    // Of an agreement's bars that follow each other closely, the last has the name.
    const follows = last.findIndex(other => other.booking.agreement === booking.agreement && other.box.x + other.box.width <= box.x);
    const free = follows >= 0 ? follows : last.findIndex(other => other.box.x + other.box.width + other.beside <= box.x);
    if (follows >= 0 && last[free].box.x + last[free].box.width + last[free].beside > box.x) Object.assign(last[free], {beside: 0, bare: true});
    placed.lane = free < 0 ? last.length : free;
    if (placed.lane < MOST_LANES) last[placed.lane] = placed;
    return placed;
  });
}

function bar({booking, box, lane, beside, bare}) {
  const y = LOAD + 12 + lane * LANE, name = nameOf(booking), height = LANE - 4;
  const label = beside ? {x: box.x + box.width, width: beside} : {x: Math.max(0, box.x), width: box.width};
  return svg('a.booking', {href: path`#/agreements/${booking.agreement}`, class: booking.state?.toLowerCase()},
    svg('title', `${name}\n${period(booking.start, booking.end)}\n${booking.state ?? ''}`), svg('rect', {...box, y, height, rx: 4}),
    !bare && label.width > 28 && svg('foreignObject', {...label, y, height}, h('div.trim', name)));
}

function siteRow(site, status, calendar, viewport, width) {
  const timeOf = i => Date.parse(calendar.from) + i * calendar.step * SECOND, x = i => viewport.x(timeOf(i), width).toFixed(1);
  const y = n => (LOAD + 6 - LOAD * Math.min(1, n / site.capacity || 0)).toFixed(1);
  const area = (kind, series) => svg(`path.${kind}`, {d: `M${x(0)} ${y(0)}${series.map((n, i) => `V${y(n)}H${x(i + 1)}`).join('')}V${y(0)}z`});
  const named = lanes(site.bookings, viewport, width, true), placed = named.every(({lane}) => lane < MOST_LANES) ? named : lanes(site.bookings, viewport, width, false);
  const shown = placed.filter(({lane}) => lane < MOST_LANES), hidden = site.more + placed.length - shown.length;
  const flag = status?.healthy === false ? 'unhealthy' : status?.paused && 'paused';
  const height = LOAD + 16 + LANE * Math.max(flag ? 1 : 0, ...shown.map(({lane}) => lane + 1));
  const mean = site.booked.reduce((sum, n) => sum + n, 0) / site.booked.length;
  const summary = site.capacity ? `${number(site.capacity)} ${site.unit}${site.unit === 'cores' ? ` · ${percent(mean / site.capacity)} booked` : ''}` : 'No capacity is known';
  const reading = h('div.reading');
  const read = event => {
    const share = (event.clientX - event.currentTarget.getBoundingClientRect().left) / width;
    const i = Math.floor((viewport.from + share * viewport.span - timeOf(0)) / (calendar.step * SECOND));
    put(reading, i in site.booked && [h('strong', when(timeOf(i))), ` ${number(site.booked[i])} booked, ${number(site.own[i])} yours`,
      timeOf(i + 1) > Date.now() && `, ${number(site.capacity - site.taken[i])} free`]);
  };
  return h('div.row', {style: colourOf(site.name)},
    h('div.label', siteTag(site.name), h('small', summary), flag && badge(flag), hidden > 0 && h('small', `${count(hidden, 'more booking')} of yours: zoom in`)),
    svg('svg.plot', {height, onpointermove: read, onpointerleave: () => put(reading)}, svg('rect.room', {y: 6, width, height: LOAD}),
      area('taken', site.taken), area('booked', site.booked), area('own', site.own), viewport.grid(width, height), shown.map(bar)), reading);
}

function subscribe() {
  const withdraw = action('Withdraw the address', async () => {
    await call('DELETE', '/v1/calendar/key');
    withdraw.closest('dialog').close();
  });
  ask('Subscribe in a calendar program', [h('p', 'The address shows the names, times and sites of your bookings to whoever has it, and can do nothing else. ',
    'A new one replaces any that you had.'), h('div', withdraw)], 'Make an address', async () => {
    const {url, expires} = await call('POST', '/v1/calendar/key');
    tell('Your calendar’s address', field('Copy it now: it is shown once', 'url', {
      value: location.origin + url, readonly: true, onfocus: event => event.target.select(),
      hint: expires ? `It ends with the token that you signed in with, on ${when(expires)}.` : 'It ends if what you signed in with is revoked.',
    }));
  });
}

export function calendarPage(visit) {
  let calendar, statuses = [];
  const axis = h('div'), rows = h('div'), title = h('span');
  const viewport = new Viewport(...lastSeen ?? around(innerWidth < 700 ? 8 * HOUR : DAY), () => {
    lastSeen = [viewport.from, viewport.to];
    repaint();
    region.refresh();
  });
  const chart = viewport.steer(h('div.calendar', {tabindex: 0, role: 'group', 'aria-label': 'Calendar. Arrow keys move it, and plus and minus zoom.'},
    h('div.scale', h('div'), axis), rows));
  const repaint = painter(chart, () => {
    put(title, period(viewport.from, viewport.to));
    put(axis, viewport.labels(axis.clientWidth));
    put(rows, calendar.sites.map(site => siteRow(site, statuses.find(s => s.name === site.name), calendar, viewport, axis.clientWidth)));
  });
  everySecond(visit.signal, viewport, chart, repaint);

  const load = () => {
    // Steps that start on their own multiples keep their values while the viewport is dragged.
    const step = Math.ceil(viewport.span / Math.min(1000, innerWidth / STEP_PIXELS) / SECOND) * SECOND;
    const from = Math.floor(viewport.from / step) * step, steps = Math.ceil((viewport.to - from) / step);
    return get('/v1/calendar', {from: new Date(from).toISOString(), to: new Date(from + steps * step).toISOString(), steps});
  };
  const advice = h('span');
  const ranges = h('div.group', Object.entries(RANGES).map(([name, span]) => h('button', {onclick: () => viewport.show(...around(span))}, name)));
  const key = (kind, text) => h(`span.key.${kind}`, text);
  const board = card(title, [ranges, viewport.buttons()], chart,
    h('footer', h('span.tags', key('own', 'Yours'), key('booked', 'Others’'), key('taken', 'Otherwise taken')), advice));
  const region = visit.region(load, data => {
    calendar = data;
    put(advice, data.sites.some(site => site.bookings.length) ? h('span.wide', 'Drag to move. Ctrl and the wheel, or + and −, zoom.')
      : ['You have no bookings in this time. ', h('a', {href: '#/book'}, 'Book a workflow')]);
    repaint();
    return data.sites.length ? board : card(null, null, empty('There are no sites', 'An admin adds them in the configuration file.'));
  });
  // Asking for the sites' health may call them, so the calendar does not wait for that.
  const health = visit.region(() => list('/v1/sites'), sites => { statuses = sites; repaint(); });
  visit.follow({everyone: session.admin});
  return [heading('Calendar', 'How full each site is, with your own bookings by name.',
    h('button', {onclick: subscribe}, 'Subscribe'), h('a.button.primary', {href: '#/book'}, 'Book')), region, h('div', {hidden: true}, health)];
}
