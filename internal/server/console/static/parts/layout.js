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

// facts takes [label, value] for each line, and leaves out those with no value.
export const facts = (...all) => h('dl.facts', all.filter(fact => fact?.[1]).map(([label, value]) => [h('dt', label), h('dd', value)]));

// meter takes [share, tone] for each part of the bar.
export const meter = (label, ...parts) => h('div.meter', {'role': 'img', 'aria-label': label},
  parts.map(([share, tone]) => h(`span.${tone}`, {style: {width: `${100 * share || 0}%`}})));

// tabs takes {name: () => panel}, and makes each panel when it is first chosen. Its method refresh refreshes the open one.
export function tabs(panels) {
  const names = Object.keys(panels);
  const made = {};
  const panel = h('div', {role: 'tabpanel'});

  function choose(name) {
    buttons.forEach((button, i) => {
      button.ariaSelected = names[i] === name;
      button.tabIndex = names[i] === name ? 0 : -1;
    });
    made[name]?.refresh?.();
    made[name] ??= panels[name]();
    put(panel, made[name]);
  }

  function step(event, from) {
    const by = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (!by) return;
    const next = buttons.at((from + by) % names.length);
    next.focus();
    next.click();
  }

  const buttons = names.map((name, i) => h('button', {role: 'tab', onclick: () => choose(name), onkeydown: event => step(event, i)}, name));
  choose(names[0]);
  const element = h('section.card', h('div.tabs', {role: 'tablist'}, buttons), panel);
  element.refresh = () => panel.firstChild.refresh?.();
  return element;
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
