// A chart of values over time.

import {h, put, svg} from '../dom.js';
import {MINUTE, exactly} from '../time.js';
import {Viewport, painter} from './axis.js';

const HEIGHT = 180;
const TOP = 10;
const LINES = 4;

// roundUp returns the next of 1, 2, 2.5 and 5 times a power of ten.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n || 1));
  return power * [1, 2, 2.5, 5, 10].find(factor => factor * power >= n);
}

// chart takes series as {name, points}, where a point is [time, value] and points are in order. A value holds until the next.
export function chart(series, format) {
  const points = series.flatMap(s => s.points);
  const times = points.map(([time]) => +new Date(time));
  const from = Math.min(...times);
  const to = Math.max(...times);
  const margin = (to - from) / 30 || MINUTE;
  const viewport = new Viewport(from - margin, to + margin);
  const step = roundUp(Math.max(...points.map(([, value]) => value)) / LINES);
  const y = value => HEIGHT - (HEIGHT - TOP) * value / (step * LINES);
  const levels = Array.from({length: LINES + 1}, (_, i) => i * step);
  const colour = i => ({'--site': `var(--series-${i})`});
  const plot = svg('svg.plot', {height: HEIGHT + 1, role: 'img', 'aria-label': series.map(s => `${s.name}: last ${format(s.points.at(-1)[1])}`).join('; ')});
  const axis = h('div');
  const element = h('div.chart', h('div.levels', levels.map(level => h('span', {style: {top: `${y(level)}px`}}, format(level)))), plot, h('div'), axis,
    series.length > 1 && h('div.tags', series.map((s, i) => h('span.site', {style: colour(i)}, s.name))));
  painter(element, () => {
    const width = plot.clientWidth;
    const x = time => viewport.x(time, width);
    put(axis, viewport.labels(width));
    put(plot, levels.map(level => svg('path.grid', {d: `M0 ${Math.round(y(level)) + 0.5}H${width}`})), series.map((s, i) => {
      const line = s.points.map(([time, value], n) => `${n ? `H${x(time)}V` : `M${x(time)} `}${y(value)}`).join('') + `H${width}`;
      return svg('g', {style: colour(i)}, svg('path.area', {d: `${line}V${HEIGHT}H${x(s.points[0][0])}z`}), svg('path.line', {d: line}),
        s.points.map(([time, value]) => svg('circle.point', {cx: x(time), cy: y(value), r: 3, class: s.points.length > 40 && 'dense'},
          svg('title', `${s.name}: ${format(value)}\n${exactly(time)}`))));
    }));
  });
  return element;
}
