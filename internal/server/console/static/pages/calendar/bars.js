// The viewer's bookings and leases at a site, as bars in lanes.

import {h, path, svg} from '../../dom.js';
import {amounts, nameOf} from '../../format.js';
import {period, wallTime} from '../../time.js';

export const LANE = 24;
const PADDING = 14; // of a label, on both sides together
const NARROWEST_LABEL = 28;

const ruler = new OffscreenCanvas(1, 1).getContext('2d');
ruler.font = `500 11.5px ${getComputedStyle(document.documentElement).fontFamily}`;

export const bookingBar = booking => ({
  ...booking,
  owner: booking.agreement,
  label: nameOf(booking),
  href: path`#/agreements/${booking.agreement}`,
  look: booking.state?.toLowerCase(),
});

export function leaseBar(lease) {
  const fields = {site: lease.site, leases: 'only', ...Date.parse(lease.start) > Date.now() && {not_before: wallTime(lease.start)}};
  return {...lease, owner: lease, label: `Lease of ${amounts(lease.resources)}: Book in it`, href: `#/book?${new URLSearchParams(fields)}`, look: 'lease'};
}

// placeLabel puts a label in its bar if it fits there, and otherwise on the side that has room.
function placeLabel(text, box, width) {
  const needed = ruler.measureText(text).width + PADDING;
  const inside = {x: Math.max(0, box.x), width: box.width};
  const end = box.x + box.width;
  if (needed <= box.width) return inside;
  if (end + needed <= width) return {x: end, width: needed};
  if (needed <= box.x) return {x: box.x - needed, width: needed};
  return [inside, {x: end, width: width - end}, {x: 0, width: box.x}].sort((a, b) => b.width - a.width)[0];
}

const endOf = box => box.x + box.width;

// arrange gives each bar that is in sight the first lane with room for it and its label. The bars are by start.
// An agreement's bars share a lane, and one that would run into the next has no label.
export function arrange(bars, viewport, width) {
  const lasts = []; // by lane
  const all = [];
  for (const bar of bars) {
    const box = viewport.box(bar.start, bar.end, width);
    if (!box) continue;
    const placed = {...bar, box, labelBox: placeLabel(bar.label, box, width)};
    const reachOf = other => Math.max(endOf(other.box), endOf(other.labelBox ?? other.box));
    const sibling = lasts.find(other => other.owner === bar.owner && endOf(other.box) <= box.x);
    if (sibling && reachOf(sibling) > box.x) sibling.labelBox = null;
    if (sibling && reachOf(sibling) > placed.labelBox.x) placed.labelBox = {x: box.x, width: box.width};
    const before = sibling ?? lasts.find(other => reachOf(other) <= Math.min(box.x, placed.labelBox.x));
    placed.lane = before?.lane ?? lasts.length;
    lasts[placed.lane] = placed;
    all.push(placed);
  }
  return all;
}

export function drawBar({label, start, end, href, look, box, labelBox, lane}, top) {
  const frame = {y: top + lane * LANE, height: LANE - 4};
  return svg('a.booking', {href, class: look},
    svg('title', `${label}\n${period(start, end)}`),
    svg('rect', {...box, ...frame, rx: 4}),
    labelBox?.width > NARROWEST_LABEL && svg('foreignObject', {...labelBox, ...frame}, h('div.trim', label)));
}
