import {h, put} from '../dom.js';
import {number} from '../format.js';

const FIRST = 50, MORE = 500, MOST_UNFILTERED = 20;

// How far each table has been opened and what it is filtered by, under its headings, so that an update keeps both.
const views = new Map();
export const forgetTables = () => views.clear();

// matching returns the rows that have all of the words among their own texts, such as a name, a state or a site.
function matching(rows, filter) {
  const words = filter.toLowerCase().match(/\S+/g);
  return !words ? rows : rows.filter(row => {
    const text = Object.values(row).filter(value => typeof value === 'string').join(' ').toLowerCase();
    return words.every(word => text.includes(word));
  });
}

// table takes columns as {heading: row => cell}. A heading that starts with # is of numbers, and one with _ is not shown.
// On a phone each row is a block, in which the cells have their headings beside them.
export function table(rows, columns, otherwise) {
  if (!rows.length) return otherwise;
  const key = Object.keys(columns).join(), view = views.get(key) ?? {shown: FIRST, filter: ''}, body = h('div');
  const all = Object.entries(columns).filter(([, cell]) => cell).map(([name, cell]) =>
    ({cell, title: name.replace(/^[#_]/, ''), kind: {'#': 'number', '_': 'controls'}[name[0]]}));
  const draw = change => {
    views.set(key, Object.assign(view, change));
    const found = matching(rows, view.filter);
    return put(body, h('table',
      h('thead', h('tr', all.map(({title, kind}) => h('th', {scope: 'col', class: kind}, h('span', title))))),
      h('tbody', found.slice(0, view.shown).map(row => h('tr', all.map(({cell, title, kind}) => h('td', {class: kind, 'data-title': title}, h('div', cell(row)))))))),
    !found.length && h('footer', `None of these ${number(rows.length)} matches.`),
    found.length > view.shown && h('footer', `${number(view.shown)} of ${number(found.length)}`, h('button', {onclick: () => draw({shown: view.shown + MORE})}, 'Show more')));
  };
  return h('div.table', (rows.length > MOST_UNFILTERED || view.filter !== '') && h('input.filter', {
    'type': 'search', 'value': view.filter, 'placeholder': `Filter these ${number(rows.length)}`, 'aria-label': 'Filter', 'data-key': key,
    'oninput': event => draw({filter: event.target.value, shown: FIRST}),
  }), draw());
}
