// A viewport on time, and the painting of what is in it.

import {h, svg} from '../dom.js';
import {DAY, HOUR, SECOND} from '../time.js';
import {icon} from './icon.js';
import {ticks} from './ticks.js';

const SHORTEST = 10 * SECOND;
const LONGEST = 3660 * DAY;
const AXIS_HEIGHT = 28;
const LABEL_WIDTH = 52;

export class Viewport {
  constructor(from, to, onMove) { Object.assign(this, {from, to, onMove}); }

  get span() { return this.to - this.from; }

  x(time, width) { return (new Date(time) - this.from) / this.span * width; }

  // box gives the part of a period that is in sight, at least two pixels wide, or null.
  box(start, end, width) {
    const left = Math.max(-4, this.x(start, width));
    const right = Math.min(width + 4, this.x(end, width));
    return right < 0 || left > width ? null : {x: left, width: Math.max(2, right - left - 1)};
  }

  show(from, to) {
    this.from = Math.max(0, from);
    this.to = this.from + to - from;
    this.onMove();
  }

  pan(share) { this.show(this.from + share * this.span, this.to + share * this.span); }

  zoom(factor, at = 0.5) {
    const span = Math.min(LONGEST, Math.max(SHORTEST, this.span * factor));
    const from = this.from + at * (this.span - span);
    this.show(from, from + span);
  }

  labels(width) {
    const texts = ticks(this.from, this.to, width)
      .filter(({time}) => this.x(time, width) < width - LABEL_WIDTH)
      .map(({time, label, major}) => svg('text', {x: this.x(time, width) + 5, y: 18, class: major && 'major'}, label));
    return svg('svg.axis', {'height': AXIS_HEIGHT, 'aria-hidden': 'true'}, texts, this.grid(width, AXIS_HEIGHT));
  }

  grid(width, height) {
    const line = (kind, time) => svg(`path.${kind}`, {d: `M${Math.round(this.x(time, width)) + 0.5} 0V${height}`});
    const now = Date.now();
    return [ticks(this.from, this.to, width).map(({time}) => line('grid', time)), now > this.from && now < this.to && line('now', now)];
  }

  buttons() {
    const button = (name, title, onclick) => h(`button.${name}`, {title, onclick}, icon(name));
    return h('div.group',
      button('earlier', 'Earlier (←)', () => this.pan(-0.5)),
      button('out', 'Zoom out (−)', () => this.zoom(2)),
      button('in', 'Zoom in (+)', () => this.zoom(0.5)),
      button('later', 'Later (→)', () => this.pan(0.5)));
  }
}

// painter returns a function that has paint called before the next frame, as it also is when the element's size changes.
export function painter(element, paint) {
  let asked = false;
  const repaint = () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      if (element.clientWidth) paint();
    });
  };
  new ResizeObserver(repaint).observe(element);
  return repaint;
}

// everySecond keeps the line at "now" moving while it is in sight, unless that would disturb the pointer.
export function everySecond(signal, viewport, element, repaint) {
  const timer = setInterval(() => {
    if (Date.now() < viewport.to && viewport.span < HOUR && !element.matches(':hover')) repaint();
  }, SECOND);
  signal.addEventListener('abort', () => clearInterval(timer));
}
