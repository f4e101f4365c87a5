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
export function choices(names, onChoose, chosen = names[0]) {
  const press = (event, name) => {
    for (const button of buttons) button.ariaPressed = button === event.target;
    onChoose(name);
  };
  const buttons = names.map(name => h('button', {'aria-pressed': String(name === chosen), 'onclick': event => press(event, name)}, name));
  return h('div.group', buttons);
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h('a', {href, download: name}).click();
  URL.revokeObjectURL(href);
}
