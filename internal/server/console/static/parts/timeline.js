// An agreement's tasks over time, with what each waits for. Only the rows in sight are drawn.
// A large workflow also gets an overview, and its viewport follows those rows until the viewer moves it.

import {h, put, svg} from '../dom.js';
import {amounts} from '../format.js';
import {between, period} from '../time.js';
import {Viewport, everySecond, painter} from './axis.js';
import {card} from './layout.js';
import {taskProgress, toneOf} from './outcome.js';
import {overview} from './overview.js';
import {colourOf, sitesOf} from './sites.js';
import {steer} from './steering.js';

const ROW = 30;
const BAR = 18;
const MOST_ROWS = 14;
const LARGE = 2 * MOST_ROWS;
const MOST_ARROWS = 150;
const LETTER = 6.2;

const LONG_NAME = 24;

// shortName keeps the end of a long name such as NFCORE_SAREK.SAREK.FASTQC_1, since such names start alike.
// For the same reason, a task of a series has its month and day first.
function shortName(name) {
  const [, service, date] = /^(.+)@\d{4}-(\d\d-\d\d)$/.exec(name) ?? [];
  if (date) return `${date} ${service}`;
  const last = name.split(/[.:/](?=[a-z]\w{3})/i).at(-1);
  return name.length > LONG_NAME && last !== name ? `…${last}` : name;
}

// lookOf returns the class of a task's bar. What did not run, or will not, is hollow.
function lookOf(task) {
  const progress = taskProgress(task);
  if (['cancelled', 'skipped', 'lost'].includes(progress)) return 'dropped';
  return progress === 'booked' ? 'quiet' : toneOf(progress);
}

// placeLabel puts a label in its bar if there is room, and otherwise beside it, clear of the arrows.
function placeLabel(box, room, width) {
  if (box.width > room) return {x: Math.max(0, box.x) + 7};
  const right = box.x + box.width + 14;
  if (right + room < width) return {x: right, class: 'beside'};
  return box.x > room + 16 ? {'x': box.x - 16, 'class': 'beside', 'text-anchor': 'end'} : {display: 'none'};
}

// timeline returns a card with a method update(tasks, dependencies). onChoose, if given, is called with a task.
export function timeline(signal, onChoose) {
  let tasks = [];
  let after = new Map();
  let rowOf = new Map();
  let moved = false;
  let pointed;
  const axis = h('div');
  const legend = h('div.wide');
  const names = h('div.names');
  const plot = svg('svg.plot');
  const sheet = h('div.sheet', names, plot);
  const scroller = h('div.scroller', {onscroll: () => moved ? repaint() : fit()}, sheet);
  const whole = overview(row => scroller.scrollTop = (row - MOST_ROWS / 2) * ROW);
  const topRow = () => Math.min(tasks.length - 1, Math.max(0, Math.floor(scroller.scrollTop / ROW)));
  const viewport = new Viewport(0, 1, () => {
    moved = true;
    repaint();
  });
  const chart = steer(viewport, h('div.timeline', {tabindex: 0, role: 'group', 'aria-label': 'Timeline. Arrow keys move it, and plus and minus zoom.'},
    h('div.scale', h('div'), axis), scroller));
  const repaint = painter(chart, paint);
  everySecond(signal, viewport, chart, repaint);

  function fit() {
    const some = tasks.length > LARGE ? tasks.slice(topRow(), topRow() + MOST_ROWS + 1) : tasks;
    const from = some[0].from;
    const to = some.reduce((last, task) => Math.max(last, task.to), from + 5000);
    const margin = (to - from) / 40;
    viewport.show(from - margin, to + margin);
    moved = false;
  }

  function arrow(source, target, width) {
    const x1 = viewport.x(tasks[source].to, width) - 1;
    const x2 = viewport.x(tasks[target].from, width);
    const y1 = (source + 0.5) * ROW;
    const y2 = (target + 0.5) * ROW;
    const lit = pointed === tasks[source].name || pointed === tasks[target].name;
    return svg('path.arrow', {class: lit && 'lit', d: `M${x1} ${y1}C${x1 + 22} ${y1} ${x2 - 26} ${y2} ${x2 - 1} ${y2}m-4-3l4 3-4 3`});
  }

  function bar(task, row, width) {
    const box = viewport.box(task.from, task.to, width);
    const y = row * ROW + (ROW - BAR) / 2;
    const label = `${task.site} · ${amounts(task.resources)}`;
    return box && svg('g.task', {style: colourOf(task.site), class: lookOf(task), onclick: () => onChoose?.(task)},
      svg('title', `${task.name}\n${label}\n${period(task.start, task.end)} (${between(task.start, task.end)})\n${taskProgress(task)}`),
      svg('rect', {...box, y, height: BAR, rx: 4}), svg('text', {...placeLabel(box, LETTER * label.length + 14, width), y: y + 13}, label));
  }

  function paint() {
    const width = plot.clientWidth;
    const first = Math.max(0, topRow() - 4);
    const shown = tasks.slice(first, first + MOST_ROWS + 9);
    const point = name => {
      if (pointed === name) return;
      pointed = name;
      drawPlot();
    };
    const drawPlot = () => {
      const edges = shown.flatMap((task, i) => (after.get(task.name) ?? []).filter(name => rowOf.has(name)).map(name => [rowOf.get(name), first + i]));
      // Among many tasks, arrows from rows that are out of sight would hide the rest.
      const clear = edges.filter(([source, target]) => source >= first || pointed === tasks[target].name).slice(0, MOST_ARROWS);
      put(plot, viewport.grid(width, tasks.length * ROW), clear.map(edge => arrow(...edge, width)), shown.map((task, i) => bar(task, first + i, width)));
    };
    put(axis, viewport.labels(width));
    whole.mark(viewport);
    put(names, shown.map((task, i) => h(`${onChoose ? 'button' : 'div'}.name.${lookOf(task)}`, {
      'data-key': task.name, style: {top: `${(first + i) * ROW}px`}, title: `${task.name}: ${taskProgress(task)}`,
      onclick: () => onChoose?.(task), onpointerenter: () => point(task.name), onfocus: () => point(task.name),
    }, shortName(task.name))));
    drawPlot();
  }

  const element = card('Timeline', [legend, h('button', {onclick: fit}, 'Fit'), viewport.buttons()], whole, chart);
  element.update = (all, dependencies = []) => {
    tasks = all.map(task => ({...task, from: Date.parse(task.start), to: Date.parse(task.end)})).sort((a, b) => a.from - b.from);
    rowOf = new Map(tasks.map((task, row) => [task.name, row]));
    after = new Map(dependencies.map(d => [d.task, d.after]));
    element.hidden = !tasks.length;
    sheet.style.height = `${tasks.length * ROW}px`;
    scroller.style.maxHeight = `${MOST_ROWS * ROW}px`;
    whole.show(tasks.length > LARGE ? tasks : []);
    put(legend, sitesOf(tasks));
    if (tasks.length && !moved) fit();
    repaint();
    return element;
  };
  return element;
}
