// All the tasks of a large workflow in one strip: each is a line, from the first at the top to the last at the bottom.

import {h, put, svg} from '../dom.js';
import {count} from '../format.js';
import {between} from '../time.js';
import {colourOf} from './sites.js';

const SIZE = 1000;

// overview returns an element with the methods show(tasks), which takes them by start, and mark(viewport).
// onChoose is called with the row of the first task that starts from where it is clicked.
export function overview(onChoose) {
  let tasks = [];
  let from;
  let to;
  const x = time => Math.min(SIZE, Math.max(0, (time - from) / (to - from) * SIZE));
  const label = h('div.label');
  const lines = svg('g');
  const marker = svg('rect', {height: SIZE});
  const strip = svg('svg', {viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: 'none', 'aria-hidden': 'true', onclick: event => {
    const at = new DOMPoint(event.clientX).matrixTransform(strip.getScreenCTM().inverse()).x;
    const row = tasks.findIndex(task => x(task.from) >= at);
    onChoose(row < 0 ? tasks.length : row);
  }}, lines, marker);
  const element = h('div.overview', {hidden: true}, label, strip);

  element.show = all => {
    tasks = all;
    element.hidden = !tasks.length;
    if (element.hidden) return;
    from = tasks[0].from;
    to = tasks.reduce((last, task) => Math.max(last, task.to), from + 1);
    const line = ([row, task]) => `M${x(task.from).toFixed(1)} ${(row / tasks.length * SIZE).toFixed(1)}H${x(task.to).toFixed(1)}`;
    put(label, 'Overview', h('small', count(tasks.length, 'task')), h('small', between(from, to)));
    put(lines, [...Map.groupBy(tasks.entries(), ([, task]) => task.site)].map(([site, rows]) => svg('path', {style: colourOf(site), d: rows.map(line).join('')})));
  };
  element.mark = viewport => {
    if (element.hidden) return;
    marker.setAttribute('x', x(viewport.from));
    marker.setAttribute('width', x(viewport.to) - x(viewport.from));
  };
  return element;
}
