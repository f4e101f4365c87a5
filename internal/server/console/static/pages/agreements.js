import {list, session} from '../api.js';
import {h, path} from '../dom.js';
import {between, money, nameOf, number, sentence, when} from '../format.js';
import {badge, card, choices, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {sitesOf} from '../parts/sites.js';
import {table} from '../parts/table.js';

export const agreementLink = a => h('a', {href: path`#/agreements/${a.id}`}, nameOf(a));

export function agreementsPage(visit) {
  const query = {newest: true};
  let wanted = 1;
  const choose = change => { Object.assign(query, change); wanted = 1; region.refresh(); };
  const load = async () => {
    const all = await list('/v1/agreements', query, wanted);
    return {all, more: all.more, ...query};
  };
  const region = visit.region(load, ({all, more, everyone, live}) => [
    table(all, {
      'Name': a => [agreementLink(a), a.template !== 'workflow' && h('small', a.template), a.problem && h('small.trim', {title: sentence(a.problem)}, sentence(a.problem))],
      'State': a => badge(a.state),
      'Owner': everyone && (a => a.owner),
      'Starts': a => when(a.start),
      'Lasts': a => a.start && a.end ? between(a.start, a.end) : '–',
      'Sites': a => sitesOf(a.tasks),
      '#Tasks': a => number(a.bag?.tasks ?? a.tasks.length),
      '#Cost': a => money(a.cost),
    }, empty(live ? 'No agreement is live' : 'No agreements yet', 'Book a workflow, and it shows here.', h('a.button.primary', {href: '#/book'}, 'Book'))),
    more && h('footer', 'There are older ones.', h('button', {onclick: () => { wanted = all.length + 1; region.refresh(); }}, 'Load older')),
  ]);
  visit.follow({everyone: session.admin});
  return [heading('Agreements', 'Workflows, bags, standbys and orders, newest first.', h('a.button.primary', {href: '#/book'}, 'Book')),
    card(null, [choices(['All', 'Live'], name => choose({live: name === 'Live'})),
      session.admin && choices(['Mine', 'Everyone’s'], name => choose({everyone: name !== 'Mine'}))], region)];
}
