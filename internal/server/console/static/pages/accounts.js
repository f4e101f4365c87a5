// Accounts, and one account's statement.

import {call, get, list, send, session} from '../api.js';
import {h, path} from '../dom.js';
import {DAY, exactly, money, sentence} from '../format.js';
import {action, ask, field, moneyField} from '../parts/form.js';
import {badge, card, choices, download, figures, heading} from '../parts/layout.js';
import {empty} from '../parts/notice.js';
import {table} from '../parts/table.js';

async function open(json) {
  location.hash = path`#/accounts/${(await call('POST', '/v1/accounts', {json})).name}`;
}

export function accountsPage(visit) {
  visit.follow({everyone: session.admin});
  return [heading('Accounts', 'Money pays for priced sites and for leases.',
    session.admin && h('button.primary', {onclick: () => ask('Open an account', field('Client', 'name', {required: true}), 'Open', open)}, 'Open an account')),
  card(null, null, visit.region(() => list('/v1/accounts'), accounts => table(accounts, {
    'Account': a => h('a', {href: path`#/accounts/${a.name}`}, a.name), 'State': a => badge(a.closed ? 'closed' : 'open'),
    '#Balance': a => money(a.balance), '#In escrow': a => money(a.escrowed), '#Owes': a => money(a.owes),
  }, empty('You have no account', 'You need one only for priced sites and markets. An admin pays into it.', action('Open my account', () => open({}), {class: 'primary'})))))];
}

function controls(visit, account, url) {
  const pay = (label, route, ...fields) => h('button', {onclick: () => ask(label,
    [fields, moneyField('Amount', 'amount', {required: true, min: 0.01}), field('Memo', 'memo')], label,
    (json, key) => call('POST', `${url}/${route}`, {json, key}).then(visit.refresh))}, label);
  const limit = () => ask('Limits', [moneyField('Highest balance', 'balance', {value: account.limits?.balance}),
    moneyField('Largest transfer', 'transfer', {value: account.limits?.transfer, hint: 'An empty field lifts its limit.'})], 'Save',
  json => call('PUT', `${url}/limits`, {json}).then(visit.refresh));
  return !account.closed && [
    session.admin && [h('button', {onclick: limit}, 'Limits'), pay('Deposit', 'deposits')],
    account.name === session.name && [pay('Withdraw', 'withdrawals'), pay('Transfer', 'transfers', field('To', 'to', {required: true}))],
  ];
}

export function accountPage(visit, name) {
  const url = path`/v1/accounts/${name}`, lastMonth = new Date(Date.now() - 30 * DAY).toISOString(), query = {from: lastMonth};
  visit.follow({everyone: session.admin});
  const statement = visit.region(() => get(`${url}/statement`, query), ({lines}) => table(lines.toReversed(), {
    'Entry': line => [sentence(line.kind), h('small', line.memo)], 'Time': line => exactly(line.time), 'With': line => line.with?.join(', ') ?? '–',
    '#Amount': line => h('span', {class: Number(line.amount) > 0 && 'gain'}, Number(line.amount) > 0 && '+', money(line.amount)), '#Balance': line => money(line.balance),
  }, empty('No payments in this time')));
  return [
    visit.region(() => get(url), account => [heading([account.name, account.closed && badge('closed')], 'Account', controls(visit, account, url)),
      figures(['Balance', money(account.balance), 'can be spent'], ['In escrow', money(account.escrowed), 'for agreements and bids'], ['Owes', money(account.owes)])]),
    card('Statement', [choices(['30 days', 'All'], choice => { query.from = choice !== 'All' && lastMonth; statement.refresh(); }),
      action('Download CSV', async () => download('statement.csv', await (await send('GET', `${url}/statement`, {query, accept: 'text/csv, application/json'})).blob()))], statement),
  ];
}
