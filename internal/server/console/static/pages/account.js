// One account: its balance, and the payments that can be made.

import {call, get} from '../api.js';
import {path} from '../dom.js';
import {money} from '../money.js';
import {action} from '../parts/action.js';
import {ask} from '../parts/dialog.js';
import {field, moneyField} from '../parts/field.js';
import {figures, heading} from '../parts/layout.js';
import {notice, report} from '../parts/notice.js';
import {badge} from '../parts/outcome.js';
import {session} from '../session.js';
import {unknownClient} from './accounts.js';
import {statementCard} from './statement.js';

// pay asks for a payment. Its effect, in words, is shown before it is made.
function pay(visit, account, {label, route, fields, effect}) {
  ask(label, {
    fields: [fields, moneyField('Amount', 'amount', {required: true}), field('Memo', 'memo')],
    label,
    preview: given => notice('quiet', effect(money(given.amount), given)),
    fieldOf: ({code}) => ({'insufficient-funds': 'amount', 'over-limit': 'amount', 'not-found': 'to'})[code],
    submit: async (json, key) => {
      const receipt = await call('POST', path`/v1/accounts/${account.name}/${route}`, {json, key});
      visit.refresh();
      report(`It is done. The receipt is number ${receipt.id}.`);
    },
  });
}

const deposit = async (visit, account) => pay(visit, account, {
  label: 'Deposit',
  route: 'deposits',
  fields: await unknownClient(account.name),
  effect: amount => `${account.name} gets ${amount}. You can reverse that until it is spent.`,
});

const withdraw = (visit, account) => pay(visit, account, {
  label: 'Withdraw',
  route: 'withdrawals',
  effect: amount => `${amount} leaves the service. Only an admin can pay it in again.`,
});

const transfer = (visit, account) => pay(visit, account, {
  label: 'Transfer',
  route: 'transfers',
  fields: field('To', 'to', {required: true}),
  effect: (amount, {to}) => `${to} gets ${amount}. You cannot take it back.`,
});

const setLimits = (visit, account) => ask('Limits', {
  fields: [
    moneyField('Highest balance', 'balance', {value: account.limits?.balance}),
    moneyField('Largest transfer', 'transfer', {value: account.limits?.transfer, hint: 'An empty field lifts its limit.'}),
  ],
  label: 'Save',
  submit: json => call('PUT', path`/v1/accounts/${account.name}/limits`, {json}).then(visit.refresh),
});

const reopen = (visit, {name}) => call('POST', '/v1/accounts', {json: {name}}).then(visit.refresh);

function controls(visit, account) {
  const button = (label, work) => action(label, () => work(visit, account));
  if (account.closed) return button('Open it again', reopen);
  return [
    session.admin && [button('Limits', setLimits), button('Deposit', deposit)],
    account.name === session.name && [button('Withdraw', withdraw), button('Transfer', transfer)],
  ];
}

export function accountPage(visit, name) {
  visit.follow({everyone: session.admin});
  return [
    visit.region(() => get(path`/v1/accounts/${name}`), account => [
      heading([account.name, account.closed && badge('closed')], 'Account', controls(visit, account)),
      figures(
        ['Balance', money(account.balance), 'can be spent'],
        ['In escrow', money(account.escrowed), 'for agreements and bids'],
        ['Owes', money(account.owes)]),
    ]),
    statementCard(visit, name),
  ];
}
