import {h, put} from '../dom.js';
import {number} from '../format.js';

const FIRST = 50, MORE = 500;

// How many rows each table has been opened to, by its headings, so that an update does not close it again.
const opened = new Map();
export const forgetTables = () => opened.clear();

// table takes columns as {heading: row => cell}. A heading that starts with # is of numbers, and one with _ is not shown.
// On a phone each row is a block, in which the cells have their headings beside them.
export function table(rows, columns, otherwise) {
  if (!rows.length) return otherwise;
  const key = Object.keys(columns).join(), element = h('div.table');
  const all = Object.entries(columns).filter(([, cell]) => cell).map(([name, cell]) =>
    ({cell, title: name.replace(/^[#_]/, ''), kind: {'#': 'number', '_': 'controls'}[name[0]]}));
  const draw = (shown = opened.get(key) ?? FIRST) => {
    opened.set(key, shown);
    return put(element, h('table',
      h('thead', h('tr', all.map(({title, kind}) => h('th', {scope: 'col', class: kind}, h('span', title))))),
      h('tbody', rows.slice(0, shown).map(row => h('tr', all.map(({cell, title, kind}) => h('td', {class: kind, 'data-title': title}, h('div', cell(row)))))))),
    rows.length > shown && h('footer', `${number(shown)} of ${number(rows.length)}`, h('button', {onclick: () => draw(shown + MORE)}, 'Show more')));
  };
  return draw();
}
