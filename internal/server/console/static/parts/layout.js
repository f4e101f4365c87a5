// The pieces that pages are laid out with.

import {h, put} from '../dom.js';

export const heading = (title, remark, ...actions) =>
  h('div.heading', h('div', h('h1', title), remark && h('p', remark)), h('div.actions', actions));

export const card = (title, actions, ...content) =>
  h('section.card', (title || actions) && h('header', title && h('h2', title), h('div.actions', actions)), content);

export const padded = (...content) => h('div.padded.stack', content);

// figures takes [label, value, remark] for each tile.
export const figures = (...all) => h('dl.figures', all.filter(Boolean).map(([label, value, remark]) =>
  h('div', h('dt', label), h('dd', value), remark && h('dd.remark', remark))));

export const facts = (...all) => h('dl.facts', all.filter(fact => fact && fact[1]).map(([label, value]) => [h('dt', label), h('dd', value)]));

const TONES = {
  good: 'Fulfilled succeeded met healthy open up',
  busy: 'Observed Ready running starting leader',
  wary: 'Pending PendingAndTerminating ObservedAndTerminating paused uncovered',
  bad: 'Rejected Violated failed missed unhealthy lost down',
};

export const toneOf = state => Object.keys(TONES).find(tone => TONES[tone].split(' ').includes(state)) ?? (/^Complete/.test(state) ? 'good' : 'quiet');

export const badge = state => h(`span.badge.${toneOf(state)}`, state.replace(/([a-z])([A-Z])/g, (_, a, b) => `${a} ${b.toLowerCase()}`));

// meter takes [share, tone] for each part of the bar.
export const meter = (label, ...parts) => h('div.meter', {role: 'img', 'aria-label': label},
  parts.map(([share, tone]) => h(`span.${tone}`, {style: {width: `${100 * share || 0}%`}})));

// tabs makes each panel when it is first chosen.
export function tabs(panels) {
  const panel = h('div', {role: 'tabpanel'}), made = {}, names = Object.keys(panels);
  const choose = name => {
    buttons.forEach((button, i) => Object.assign(button, {ariaSelected: names[i] === name, tabIndex: names[i] === name ? 0 : -1}));
    made[name]?.refresh?.();
    put(panel, made[name] ??= panels[name]());
  };
  const buttons = names.map((name, i) => h('button', {role: 'tab', onclick: () => choose(name), onkeydown: event => {
    const by = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (by) for (const act of ['focus', 'click']) buttons.at((i + by) % names.length)[act]();
  }}, name));
  choose(names[0]);
  return Object.assign(h('section.card', h('div.tabs', {role: 'tablist'}, buttons), panel), {refresh: () => panel.firstChild.refresh?.()});
}

// choices is a row of buttons of which one is pressed.
export function choices(names, onChoose) {
  const buttons = names.map((name, i) => h('button', {'aria-pressed': String(i === 0), onclick: event => {
    buttons.forEach(button => button.ariaPressed = button === event.target);
    onChoose(name);
  }}, name));
  return h('div.group', buttons);
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h('a', {href, download: name}).click();
  URL.revokeObjectURL(href);
}
