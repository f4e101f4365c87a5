// Every site over time: how full it is, and the viewer's own bookings and leases.

import {get, list} from '../../api.js';
import {h, put} from '../../dom.js';
import {action} from '../../parts/action.js';
import {Viewport, everySecond, painter} from '../../parts/axis.js';
import {card, heading} from '../../parts/layout.js';
import {steer} from '../../parts/steering.js';
import {session} from '../../session.js';
import {DAY, HOUR, SECOND, period, stamp, when} from '../../time.js';
import {noSites} from '../sites.js';
import {bookingBar} from './bars.js';
import {siteRow} from './row.js';
import {subscribe} from './subscribe.js';

const STEP_PIXELS = 3;
const RANGES = {Hour: HOUR, Day: DAY, Week: 7 * DAY, Month: 30 * DAY};
const DAYS_AHEAD = 366;

let lastSeen; // coming back from an agreement shows the same time

// around returns a span that begins a little before a time.
const around = (span, time = Date.now()) => [time - span / 8, time + span * 7 / 8];

function loadCalendar(viewport) {
  // Steps that start on their own multiples keep their values while the viewport is dragged.
  const step = Math.ceil(viewport.span / Math.min(1000, innerWidth / STEP_PIXELS) / SECOND) * SECOND;
  const from = Math.floor(viewport.from / step) * step;
  const steps = Math.ceil((viewport.to - from) / step);
  return get('/v1/calendar', {from: stamp(from), to: stamp(from + steps * step), steps});
}

// loadComing returns the viewer's leases, and their bookings in the coming year. Steps of six hours keep a series' dates apart.
async function loadComing() {
  const year = {to: stamp(Date.now() + DAYS_AHEAD * DAY), steps: DAYS_AHEAD * 4};
  const [leases, {sites}] = await Promise.all([list('/v1/leases'), get('/v1/calendar', year)]);
  return {leases, bookings: sites.flatMap(site => site.bookings)};
}

// nextHint points to the viewer's first booking or lease after the time that is in sight.
function nextHint({leases, bookings}, viewport) {
  const [next] = [...bookings.map(bookingBar), ...leases.map(lease => ({...lease, label: `your lease at ${lease.site}`}))]
    .filter(({start}) => Date.parse(start) >= viewport.to)
    .sort((a, b) => Date.parse(a.start) - Date.parse(b.start));
  const show = () => viewport.show(...around(viewport.span, Date.parse(next.start)));
  return next && h('button.link', {'onclick': show, 'data-key': 'next'}, `Next: ${next.label}, ${when(next.start)} →`);
}

function toolbar(viewport) {
  const goTo = ({target}) => {
    const midnight = new Date(`${target.value}T00:00`).getTime();
    if (midnight > 0) viewport.show(midnight, midnight + Math.max(DAY, viewport.span));
  };
  return [
    h('input', {'type': 'date', 'name': 'date', 'aria-label': 'Go to a date', 'onchange': goTo}),
    h('div.group', Object.entries(RANGES).map(([name, span]) => h('button', {onclick: () => viewport.show(...around(span))}, name))),
    viewport.buttons(),
  ];
}

const legend = () => h('span.tags',
  h('span.key.own', 'Yours'), h('span.key.leased', 'Leased to you'), h('span.key.booked', 'Others’'), h('span.key.taken', 'Otherwise taken'));

export function calendarPage(visit) {
  let calendar;
  let statuses = [];
  let coming = {leases: [], bookings: []};
  const axis = h('div');
  const rows = h('div');
  const title = h('span');
  const advice = h('span');
  const viewport = new Viewport(...lastSeen ?? around(innerWidth < 700 ? 8 * HOUR : DAY), () => {
    lastSeen = [viewport.from, viewport.to];
    repaint();
    region.refresh();
  });
  const chart = steer(viewport, h('div.calendar', {'tabindex': 0, 'role': 'group', 'aria-label': 'Calendar. Arrow keys move it, and plus and minus zoom.'},
    h('div.scale', h('div'), axis), rows));
  const repaint = painter(chart, paint);
  everySecond(visit.signal, viewport, chart, repaint);

  function paint() {
    const frame = {calendar, viewport, width: axis.clientWidth, repaint};
    const drawSite = site => siteRow({
      site,
      status: statuses.find(status => status.name === site.name),
      leases: coming.leases.filter(lease => lease.site === site.name),
    }, frame);
    const usual = calendar.sites.some(site => site.bookings.length)
      ? h('span.wide', 'Drag to move. Ctrl and the wheel, or + and −, zoom.')
      : ['You have no bookings in this time. ', h('a', {href: '#/book'}, 'Book a workflow')];
    put(title, period(viewport.from, viewport.to));
    put(axis, viewport.labels(frame.width));
    put(rows, calendar.sites.map(drawSite));
    put(advice, nextHint(coming, viewport) ?? usual);
  }

  const board = card(title, toolbar(viewport), chart, h('footer', legend(), advice));
  const region = visit.region(() => loadCalendar(viewport), loaded => {
    calendar = loaded;
    repaint();
    return calendar.sites.length ? board : noSites();
  });
  // These do not depend on the viewport. Asking for the sites' health may also call them, so the calendar does not wait for that.
  const background = h('div', {hidden: true},
    visit.region(() => list('/v1/sites'), loaded => {
      statuses = loaded;
      repaint();
    }),
    visit.region(loadComing, loaded => {
      coming = loaded;
      repaint();
    }));
  visit.follow({everyone: session.admin});
  return [
    heading('Calendar', 'How full each site is, with your own bookings by name.', action('Subscribe', subscribe), h('a.button.primary', {href: '#/book'}, 'Book')),
    region,
    background,
  ];
}
