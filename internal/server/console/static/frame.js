// What is around every page: the sections, who is signed in, and the theme.

import {signOut} from './api.js';
import {h, put} from './dom.js';
import {action} from './parts/action.js';
import {icon} from './parts/icon.js';
import {actFor, session} from './session.js';
import {zone} from './time.js';

const root = document.documentElement;
root.dataset.theme = localStorage.getItem('theme') ?? '';

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = dark ? 'light' : 'dark';
  localStorage.setItem('theme', root.dataset.theme);
}

export const brand = h('a.brand', {href: '#/'}, h('img', {src: '/console/icon.svg', alt: ''}), 'Parley');

function who(onChange) {
  const {subject, groups, role} = session.caller;
  if (!groups) return h('div.who', h('strong', subject), h('span', role));
  return h('select.who', {'aria-label': 'Act as', onchange: event => { actFor(event.target.value); onChange(); }},
    h('option', {value: ''}, subject), groups.map(group => h('option', {value: group, selected: group === session.group}, `${group} (group)`)));
}

export function frame(sections, current, onChange) {
  const main = h('main.stack', {tabindex: -1});
  const state = h('span.live', {role: 'status'});
  const links = Object.entries(sections).map(([name, {title}]) =>
    h('a', {href: `#/${name}`, 'aria-current': name === current && 'page'}, icon(name), title));
  requestAnimationFrame(() => links.find(link => link.ariaCurrent)?.scrollIntoView({block: 'nearest', inline: 'center'}));
  const element = h('div.frame',
    h('button.skip', {onclick: () => main.focus()}, 'Skip to the page'),
    h('header.side', brand, h('nav', {'aria-label': 'Sections'}, links),
      h('div.state', state, h('span', `Times in ${zone}`)),
      h('div.self', who(onChange),
        h('button.plain', {onclick: switchTheme, title: 'Light or dark'}, icon('theme')),
        action(icon('leave'), signOut, {class: 'plain', title: 'Sign out'}))),
    main);
  return {element, main, showState: live => put(state, live ? 'Live' : 'Reconnecting').classList.toggle('on', live)};
}
