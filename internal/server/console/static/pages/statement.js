// An account's statement.

import {call, get, send} from '../api.js';
import {h, path} from '../dom.js';
import {cents, money, plus, signedMoney} from '../money.js';
import {action} from '../parts/action.js';
import {confirmedAction} from '../parts/dialog.js';
import {card, download} from '../parts/layout.js';
import {empty, report} from '../parts/notice.js';
import {periodChoice} from '../parts/periods.js';
import {sentence} from '../parts/problem.js';
import {table} from '../parts/table.js';
import {session} from '../session.js';
import {exactly} from '../time.js';

// Money in escrow is still the account's. So the payment is the change of the balance and the escrow together.
const paymentOf = line => plus(line.amount, line.escrowed);

function titleOf(line) {
  if (line.kind === 'escrow') return 'Set aside';
  if (line.kind !== 'settlement') return sentence(line.kind);
  const payment = cents(paymentOf(line));
  if (payment === 0n) return 'Escrow returned';
  return payment < 0 ? 'Purchase' : 'Sale';
}

// The memo of an escrow or a settlement names its agreement. That is the buyer's, which a seller cannot open.
function memoOf(line) {
  if (line.kind !== 'escrow' && line.kind !== 'settlement') return line.memo;
  const id = line.memo.split(' ').at(-1);
  return (line.escrowed || session.admin) && h('a', {href: path`#/agreements/${id}`}, `Agreement ${id.slice(-8)}`);
}

function showPayment(line) {
  const payment = paymentOf(line);
  return cents(payment) === 0n ? '–' : h('span', {class: cents(payment) > 0 && 'gain'}, signedMoney(payment));
}

const reverseButton = (visit, name, line) => confirmedAction('Reverse', {
  question: `Reverse the deposit of ${money(line.amount)}?`,
  effect: `The money leaves the account of ${name}. Both the deposit and its reversal stay in the statement.`,
  yes: 'Yes, reverse it',
  work: async () => {
    await call('POST', path`/v1/accounts/${name}/reversals`, {json: {receipt: line.receipt}}).finally(visit.refresh);
    report('The deposit is reversed.');
  },
});

function linesTable(visit, name, lines) {
  const reversed = new Set(lines.map(line => line.reverses));
  return table(lines.toReversed(), {
    'Entry': line => [titleOf(line), h('small', memoOf(line))],
    'Time': line => exactly(line.time),
    'With': line => line.with?.join(', ') ?? '–',
    '#Payment': showPayment,
    '#Escrow': line => line.escrowed ? h('span.muted', signedMoney(line.escrowed)) : '–',
    '#Balance': line => money(line.balance),
    '_Actions': session.admin && (line => line.kind === 'deposit' && !reversed.has(line.receipt) && reverseButton(visit, name, line)),
  }, empty('No payments in this time'));
}

export function statementCard(visit, name) {
  const url = path`/v1/accounts/${name}/statement`;
  const reach = periodChoice(() => region.refresh());
  const load = async () => ({words: reach.words, ...await get(url, {from: reach.from})});
  const region = visit.region(load, ({words, opening, lines}) => [
    linesTable(visit, name, lines),
    h('footer', h('span', `Payments ${words}`), h('span', `Opening balance ${money(opening)}`)),
  ]);
  const saveCSV = async () => {
    const response = await send('GET', url, {query: {from: reach.from}, accept: 'text/csv, application/json'});
    download('statement.csv', await response.blob());
  };
  return card('Statement', [reach, action('Download CSV', saveCSV)], region);
}
