// Every site over time: how full it is, and the viewer's own bookings by name.

import {call, get, session} from '../api.js';
import {h, path, put, svg} from '../dom.js';
import {DAY, HOUR, SECOND, count, nameOf, number, percent, period, when} from '../format.js';
import {Window, everySecond, painter} from '../parts/axis.js';
import {action, ask, field, tell} from '../parts/form.js';
import {card, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {colourOf, siteTag} from '../parts/sites.js';

const LOAD = 56, LANE = 24, MOST_LANES = 6, STEP_PIXELS = 3;
const RANGES = {Hour: HOUR, Day: DAY, Week: 7 * DAY, Month: 30 * DAY};

const around = span => [Date.now() - span / 8, Date.now() + span * 7 / 8];
let lastSeen; // coming back from an agreement shows the same time

// lanes gives each booking the first lane in which it has room. Those that find none are left out.
function lanes(bookings, window, width) {
  const ends = [];
  return bookings.flatMap(booking => {
    const box = window.box(booking.start, booking.end, width);
    if (!box) return [];
    const free = ends.findIndex(end => end <= box.x), lane = free < 0 ? ends.length : free;
    if (lane < MOST_LANES) ends[lane] = box.x + box.width;
    return {booking, box, lane};
  });
}

function bar({booking, box, lane}) {
  const y = LOAD + 12 + lane * LANE, name = nameOf(booking), height = LANE - 4;
  return svg('a.booking', {href: path`#/agreements/${booking.agreement}`, class: booking.state?.toLowerCase()},
    svg('title', `${name}\n${period(booking.start, booking.end)}\n${booking.state ?? ''}`), svg('rect', {...box, y, height, rx: 4}),
    box.width > 28 && svg('foreignObject', {x: Math.max(0, box.x), width: box.width, y, height}, h('div.trim', name)));
}

function siteRow(site, calendar, window, width) {
  const timeOf = i => Date.parse(calendar.from) + i * calendar.step * SECOND, x = i => window.x(timeOf(i), width).toFixed(1);
  const y = n => (LOAD + 6 - LOAD * Math.min(1, n / site.capacity || 0)).toFixed(1);
  const area = (kind, series) => svg(`path.${kind}`, {d: `M${x(0)} ${y(0)}${series.map((n, i) => `V${y(n)}H${x(i + 1)}`).join('')}V${y(0)}z`});
  const placed = lanes(site.bookings, window, width), shown = placed.filter(({lane}) => lane < MOST_LANES), hidden = site.more + placed.length - shown.length;
  const height = LOAD + 16 + LANE * Math.max(0, ...shown.map(({lane}) => lane + 1));
  const mean = site.booked.reduce((sum, n) => sum + n, 0) / site.booked.length;
  const summary = site.capacity ? `${number(site.capacity)} ${site.unit}${site.unit === 'cores' ? ` · ${percent(mean / site.capacity)} booked` : ''}` : 'No capacity is known';
  const reading = h('div.reading');
  const read = event => {
    const share = (event.clientX - event.currentTarget.getBoundingClientRect().left) / width;
    const i = Math.floor((window.from + share * window.span - timeOf(0)) / (calendar.step * SECOND));
    put(reading, i in site.booked && [h('strong', when(timeOf(i))), ` ${number(site.booked[i])} booked, ${number(site.own[i])} yours`,
      timeOf(i + 1) > Date.now() && `, ${number(site.capacity - site.taken[i])} free`]);
  };
  return h('div.row', {style: colourOf(site.name)},
    h('div.label', siteTag(site.name), h('small', summary), hidden > 0 && h('small', `${count(hidden, 'more booking')} of yours: zoom in`)),
    svg('svg.plot', {height, onpointermove: read, onpointerleave: () => put(reading)}, svg('rect.room', {y: 6, width, height: LOAD}),
      area('taken', site.taken), area('booked', site.booked), area('own', site.own), window.grid(width, height), shown.map(bar)), reading);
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
  let calendar;
  const axis = h('div'), rows = h('div'), title = h('span');
  const window = new Window(...lastSeen ?? around(innerWidth < 700 ? 8 * HOUR : DAY), () => {
    lastSeen = [window.from, window.to];
    repaint();
    region.refresh();
  });
  const chart = window.steer(h('div.calendar', {tabindex: 0, role: 'group', 'aria-label': 'Calendar. Arrow keys move it, and plus and minus zoom.'},
    h('div.scale', h('div'), axis), rows));
  const repaint = painter(chart, () => {
    put(title, period(window.from, window.to));
    put(axis, window.labels(axis.clientWidth));
    put(rows, calendar.sites.map(site => siteRow(site, calendar, window, axis.clientWidth)));
  });
  everySecond(visit.signal, window, chart, repaint);

  const load = () => {
    // Steps that start on their own multiples keep their values while the window is dragged.
    const step = Math.ceil(window.span / Math.min(1000, innerWidth / STEP_PIXELS) / SECOND) * SECOND;
    const from = Math.floor(window.from / step) * step, steps = Math.ceil((window.to - from) / step);
    return get('/v1/calendar', {from: new Date(from).toISOString(), to: new Date(from + steps * step).toISOString(), steps});
  };
  const advice = h('span');
  const ranges = h('div.group', Object.entries(RANGES).map(([name, span]) => h('button', {onclick: () => window.show(...around(span))}, name)));
  const key = (kind, text) => h(`span.key.${kind}`, text);
  const board = card(title, [ranges, window.buttons()], chart,
    h('footer', h('span.tags', key('own', 'Yours'), key('booked', 'Others’'), key('taken', 'Not free throughout')), advice));
  const region = visit.region(load, data => {
    calendar = data;
    put(advice, data.sites.some(site => site.bookings.length) ? h('span.wide', 'Drag to move. Ctrl and the wheel, or + and −, zoom.')
      : ['You have no bookings in this time. ', h('a', {href: '#/book'}, 'Book a workflow')]);
    repaint();
    return data.sites.length ? board : card(null, null, empty('There are no sites', 'An admin adds them in the configuration file.'));
  });
  visit.follow({everyone: session.admin});
  return [heading('Calendar', 'How full each site is, with your own bookings by name.',
    h('button', {onclick: subscribe}, 'Subscribe'), h('a.button.primary', {href: '#/book'}, 'Book')), region];
}
