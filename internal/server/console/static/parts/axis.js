// A viewport on time, its ticks, and the ways to move it.

import {h, svg} from '../dom.js';
import {DAY, HOUR, MINUTE, SECOND, clock, exactClock, timeFormat} from '../time.js';
import {icon} from './icon.js';

const SHORTEST = 10 * SECOND, LONGEST = 3660 * DAY, TICK_PIXELS = 84;
const STEPS = [...[1, 5, 15, 30].flatMap(n => [n * SECOND, n * MINUTE]), ...[1, 2, 3, 6, 12].map(n => n * HOUR),
  ...[1, 2, 7, 14, 30, 90, 360, 1800].map(n => n * DAY)].sort((a, b) => a - b);

const day = timeFormat({month: 'short', day: 'numeric'}), month = timeFormat({month: 'short', year: 'numeric'});

// ticks returns round times by the viewer's clock, as {time, label, major}.
export function ticks(from, to, width) {
  const step = STEPS.find(s => s / (to - from) * width >= TICK_PIXELS) ?? STEPS.at(-1), months = Math.floor(step / (30 * DAY));
  // Counting in wall time keeps ticks on the hour across a change of the clocks.
  const offset = time => new Date(time).getTimezoneOffset() * MINUTE, times = new Set();
  if (months) for (let m = 0, t = 0; t <= to; m += months) times.add(t = +new Date(new Date(from).getFullYear(), m));
  else for (let wall = Math.floor((from - offset(from)) / step) * step; wall <= to - offset(to); wall += step) times.add(wall + offset(wall + offset(wall)));
  return [...times].filter(time => time >= from && time <= to).map(time => {
    const midnight = (time - offset(time)) % DAY === 0;
    return {time, major: midnight && step < DAY, label: (months ? month : midnight ? day : step < MINUTE ? exactClock : clock)(time)};
  });
}

export class Viewport {
  constructor(from, to, onMove) { Object.assign(this, {from, to, onMove}); }

  get span() { return this.to - this.from; }

  x(time, width) { return (new Date(time) - this.from) / this.span * width; }

  // box gives the part of a period that is in sight, at least two pixels wide, or null.
  box(start, end, width) {
    const left = Math.max(-4, this.x(start, width)), right = Math.min(width + 4, this.x(end, width));
    return right < 0 || left > width ? null : {x: left, width: Math.max(2, right - left - 1)};
  }

  show(from, to) {
    this.from = Math.max(0, from);
    this.to = this.from + to - from;
    this.onMove();
  }

  pan(share) { this.show(this.from + share * this.span, this.to + share * this.span); }

  zoom(factor, at = 0.5) {
    const span = Math.min(LONGEST, Math.max(SHORTEST, this.span * factor)), from = this.from + at * (this.span - span);
    this.show(from, from + span);
  }

  labels(width) {
    return svg('svg.axis', {height: 28, 'aria-hidden': 'true'}, ticks(this.from, this.to, width).map(({time, label, major}) =>
      this.x(time, width) < width - 52 && svg('text', {x: this.x(time, width) + 5, y: 18, class: major && 'major'}, label)), this.grid(width, 28));
  }

  grid(width, height) {
    const line = (kind, time) => svg(`path.${kind}`, {d: `M${Math.round(this.x(time, width)) + 0.5} 0V${height}`});
    return [ticks(this.from, this.to, width).map(({time}) => line('grid', time)), Date.now() > this.from && Date.now() < this.to && line('now', Date.now())];
  }

  buttons() {
    const button = (name, title, onclick) => h(`button.${name}`, {title, onclick}, icon(name));
    return h('div.group', button('earlier', 'Earlier (←)', () => this.pan(-0.5)), button('out', 'Zoom out (−)', () => this.zoom(2)),
      button('in', 'Zoom in (+)', () => this.zoom(0.5)), button('later', 'Later (→)', () => this.pan(0.5)));
  }

  // steer has keys, dragging, pinching and Ctrl with the wheel move the viewport. The plot is where the element's .axis is.
  steer(element) {
    const plot = () => element.querySelector('.axis').getBoundingClientRect(), pointers = new Map();
    const keys = {ArrowLeft: () => this.pan(-0.2), ArrowRight: () => this.pan(0.2), '+': () => this.zoom(0.5), '=': () => this.zoom(0.5), '-': () => this.zoom(2)};
    element.addEventListener('keydown', event => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
    element.addEventListener('wheel', event => {
      const {left, width} = plot();
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 150), (event.clientX - left) / width);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / width);
      else return;
      event.preventDefault();
    }, {passive: false});
    element.addEventListener('pointerdown', event => pointers.set(event.pointerId, event.clientX));
    for (const type of ['pointerup', 'pointercancel', 'pointerleave']) element.addEventListener(type, event => pointers.delete(event.pointerId));
    element.addEventListener('dragstart', event => event.preventDefault());
    element.addEventListener('pointermove', ({pointerId, clientX}) => {
      const was = pointers.get(pointerId), [, other] = [...pointers].find(([id]) => id !== pointerId) ?? [];
      // A press that hardly moves is a click.
      if (was === undefined || (Math.abs(clientX - was) < 5 && !element.hasPointerCapture(pointerId))) return;
      element.setPointerCapture(pointerId);
      pointers.set(pointerId, clientX);
      const {left, width} = plot(), apart = x => Math.max(20, Math.abs(x - other));
      if (other === undefined) this.pan((was - clientX) / width);
      else this.zoom(apart(was) / apart(clientX), (other - left) / width);
    });
    return element;
  }
}

// painter returns a function that has paint called before the next frame, as it also is when the element's size changes.
export function painter(element, paint) {
  let asked = 0;
  const repaint = () => asked ||= requestAnimationFrame(() => { asked = 0; if (element.clientWidth) paint(); });
  new ResizeObserver(repaint).observe(element);
  return repaint;
}

// everySecond keeps the line at "now" moving while it is in sight, unless that would disturb the pointer.
export function everySecond(signal, viewport, element, repaint) {
  const timer = setInterval(() => Date.now() < viewport.to && viewport.span < HOUR && !element.matches(':hover') && repaint(), SECOND);
  signal.addEventListener('abort', () => clearInterval(timer));
}
