import {h, put} from '../dom.js';
import {number} from '../format.js';

const FIRST = 50;
const MORE = 500;
const MOST_UNFILTERED = 20;

// views has how far each table has been opened and what it is filtered by, under its page
// and its headings. So both outlast an update, and a visit to another page.
const views = new Map();

// A heading that starts with # is of numbers. One that starts with _ is of controls, and is not shown.
const readColumns = columns => Object.entries(columns)
  .filter(([, cell]) => cell)
  .map(([name, cell]) => ({cell, title: name.replace(/^[#_]/, ''), kind: {'#': 'number', '_': 'controls'}[name[0]]}));

// visibleText returns the words that a viewer sees in a row.
function visibleText(row, columns) {
  const cells = h('div', columns.filter(({kind}) => kind !== 'controls').map(({cell}) => h('div', cell(row))));
  const walker = document.createTreeWalker(cells, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode.data);
  return texts.join(' ').toLowerCase();
}

// On a phone each row is a block, in which a cell has its data-title beside it.
function drawRows(rows, columns) {
  const drawRow = row => h('tr', {'data-row': row.id ?? row.name ?? row.receipt ?? row.number ?? row.path},
    columns.map(({cell, title, kind}) => h('td', {'class': kind, 'data-title': title}, h('div', cell(row)))));
  return h('table',
    h('thead', h('tr', columns.map(({title, kind}) => h('th', {scope: 'col', class: kind}, h('span', title))))),
    h('tbody', rows.map(drawRow)));
}

// table takes columns as {heading: row => cell}, and leaves out those that are false. With no rows, it returns otherwise.
export function table(rows, columnsByHeading, otherwise) {
  if (!rows.length) return otherwise;
  const columns = readColumns(columnsByHeading);
  const key = `${location.hash} ${Object.keys(columnsByHeading)}`;
  const view = views.get(key) ?? {shown: FIRST, filter: ''};
  const body = h('div');
  let texts;

  function matching() {
    const words = view.filter.toLowerCase().match(/\S+/g);
    if (!words) return rows;
    texts ??= rows.map(row => visibleText(row, columns));
    return rows.filter((_, i) => words.every(word => texts[i].includes(word)));
  }

  function draw(change) {
    views.set(key, Object.assign(view, change));
    const found = matching();
    const showMore = h('button', {onclick: () => draw({shown: view.shown + MORE})}, 'Show more');
    return put(body,
      drawRows(found.slice(0, view.shown), columns),
      !found.length && h('footer', `None of these ${number(rows.length)} matches.`),
      found.length > view.shown && h('footer', `${number(view.shown)} of ${number(found.length)}`, showMore));
  }

  const filter = h('input.filter', {
    'type': 'search',
    'value': view.filter,
    'placeholder': `Filter these ${number(rows.length)}`,
    'aria-label': 'Filter',
    'data-key': key,
    'oninput': event => draw({filter: event.target.value, shown: FIRST}),
  });
  return h('div.table', (rows.length > MOST_UNFILTERED || view.filter !== '') && filter, draw());
}
