// The list of agreements.

import {list} from '../api.js';
import {h} from '../dom.js';
import {number} from '../format.js';
import {money} from '../money.js';
import {card, choices, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {badge, progressOf} from '../parts/outcome.js';
import {agreementLink} from '../parts/plan.js';
import {sentence} from '../parts/problem.js';
import {sitesOf} from '../parts/sites.js';
import {table} from '../parts/table.js';
import {session} from '../session.js';
import {between, when} from '../time.js';

// Coming back from an agreement shows the same list.
const chosen = {which: 'All', whose: 'Mine', search: ''};

const bookLink = () => h('a.button.primary', {href: '#/book'}, 'Book');

function nothingFound({live, search}) {
  if (search) return empty('No agreement matches', 'Search for a part of its name, or the end of its id.');
  return empty(live ? 'No agreement is live' : 'No agreements yet', 'Book a workflow, and it shows here.', bookLink());
}

const agreementsTable = (all, query) => table(all, {
  'Name': a => [
    agreementLink(a),
    a.template !== 'workflow' && h('small', a.template),
    a.problem && h('small.trim', {title: sentence(a.problem)}, sentence(a.problem)),
  ],
  'State': a => badge(progressOf(a)),
  'Owner': query.everyone && (a => a.owner),
  'Starts': a => when(a.start),
  'Booked for': a => a.start && a.end ? between(a.start, a.end) : '–',
  'Sites': a => sitesOf(a.tasks),
  '#Tasks': a => number(a.bag?.tasks ?? a.tasks.length),
  '#Cost': a => money(a.cost),
}, nothingFound(query));

export function agreementsPage(visit) {
  let wanted = 1;
  const show = atLeast => {
    wanted = atLeast;
    region.refresh();
  };
  const choice = (what, names) => choices(names, name => {
    chosen[what] = name;
    show(1);
  }, chosen[what]);
  // The service searches, since the table's own filter sees only the agreements that are loaded.
  const search = h('input.search', {
    'type': 'search',
    'value': chosen.search,
    'placeholder': 'Search all by name',
    'aria-label': 'Search by name',
    'oninput': event => {
      chosen.search = event.target.value.trim();
      show(1);
    },
  });
  const load = async () => {
    const query = {newest: true, live: chosen.which === 'Live', everyone: session.admin && chosen.whose !== 'Mine', search: chosen.search};
    const all = await list('/v1/agreements', query, wanted);
    return {all, more: all.more, query};
  };
  const region = visit.region(load, ({all, more, query}) => [
    agreementsTable(all, query),
    more && h('footer', 'There are older ones.', h('button', {onclick: () => show(all.length + 1)}, 'Load older')),
  ]);
  visit.follow({everyone: session.admin});
  return [
    heading('Agreements', 'Workflows, bags, standbys and orders, newest first.', bookLink()),
    card(null, [search, choice('which', ['All', 'Live']), session.admin && choice('whose', ['Mine', 'Everyone’s'])], region),
  ];
}
