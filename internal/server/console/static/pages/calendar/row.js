// One site's row of the calendar: how full it is, and under that the viewer's bookings and leases.

import {h, put, svg} from '../../dom.js';
import {amounts, count, number, percent, sum} from '../../format.js';
import {badge} from '../../parts/outcome.js';
import {colourOf, siteTag} from '../../parts/sites.js';
import {SECOND, when} from '../../time.js';
import {LANE, arrange, bookingBar, drawBar, leaseBar} from './bars.js';

const LOAD_TOP = 6;
const LOAD_HEIGHT = 56;
const BARS_TOP = LOAD_HEIGHT + 12;
const MOST_LANES = 6;

// opened has the sites whose rows show all their lanes.
const opened = new Set();

function summaryOf(site) {
  if (!site.capacity) return 'No capacity is known';
  const mean = sum(site.booked, cores => cores) / site.booked.length;
  const capacity = amounts({[site.unit]: site.capacity});
  return site.unit === 'cores' ? `${capacity} · ${percent(mean / site.capacity)} booked` : capacity;
}

function flagOf(status) {
  if (status?.healthy === false) return 'unhealthy';
  return status?.paused && 'paused';
}

// siteRow takes the site's part of the calendar, its status and the viewer's leases there.
export function siteRow({site, status, leases}, {calendar, viewport, width, repaint}) {
  const timeOf = step => Date.parse(calendar.from) + step * calendar.step * SECOND;
  const x = step => viewport.x(timeOf(step), width).toFixed(1);
  const y = cores => (LOAD_TOP + LOAD_HEIGHT * (1 - Math.min(1, cores / site.capacity || 0))).toFixed(1);
  const area = (kind, series) => svg(`path.${kind}`, {d: `M${x(0)} ${y(0)}${series.map((n, step) => `V${y(n)}H${x(step + 1)}`).join('')}V${y(0)}z`});
  const leasedIn = step => sum(leases.filter(lease => Date.parse(lease.start) < timeOf(step + 1) && timeOf(step) < Date.parse(lease.end)),
    lease => lease.resources.cores ?? 0);
  // A lease is drawn on top of others' bookings, and the viewer's own bookings are drawn over it.
  const leased = site.booked.map((booked, step) => leasedIn(step) && Math.min(site.taken[step], booked - site.own[step] + leasedIn(step)));

  const bars = [...leases.map(leaseBar), ...site.bookings.map(bookingBar)].sort((a, b) => Date.parse(a.start) - Date.parse(b.start));
  const placed = arrange(bars, viewport, width);
  const folded = placed.filter(({lane}) => lane >= MOST_LANES);
  const shown = opened.has(site.name) ? placed : placed.filter(({lane}) => lane < MOST_LANES);
  const toggle = () => {
    if (!opened.delete(site.name)) opened.add(site.name);
    repaint();
  };
  const flag = flagOf(status);
  const height = BARS_TOP + 4 + LANE * Math.max(flag ? 1 : 0, ...shown.map(({lane}) => lane + 1));

  const reading = h('div.reading');
  const read = event => {
    const share = (event.clientX - event.currentTarget.getBoundingClientRect().left) / width;
    const step = Math.floor((viewport.from + share * viewport.span - timeOf(0)) / (calendar.step * SECOND));
    put(reading, step in site.booked && [
      h('strong', when(timeOf(step))),
      ` ${number(site.booked[step])} booked, ${number(site.own[step])} yours`,
      leasedIn(step) > 0 && `, ${number(leasedIn(step))} leased to you`,
      timeOf(step + 1) > Date.now() && `, ${number(site.capacity - site.taken[step])} free`,
    ]);
  };

  return h('div.row', {'style': colourOf(site.name), 'data-row': site.name},
    h('div.label',
      siteTag(site.name),
      h('small', summaryOf(site)),
      flag && badge(flag),
      folded.length > 0 && h('button.link', {'onclick': toggle, 'data-key': 'lanes'}, opened.has(site.name) ? 'Show fewer' : `Show ${number(folded.length)} more`),
      site.more > 0 && h('small', `${count(site.more, 'short booking')} not shown`)),
    svg('svg.plot', {height, onpointermove: read, onpointerleave: () => put(reading)},
      svg('rect.room', {y: LOAD_TOP, width, height: LOAD_HEIGHT}),
      area('taken', site.taken),
      area('leased', leased),
      area('booked', site.booked),
      area('own', site.own),
      viewport.grid(width, height),
      shown.map(bar => drawBar(bar, BARS_TOP))),
    reading);
}
