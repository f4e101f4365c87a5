// What can be done with an agreement.

import {Problem, call} from '../../api.js';
import {path} from '../../dom.js';
import {nameOf} from '../../format.js';
import {cents, minus, money} from '../../money.js';
import {action} from '../../parts/action.js';
import {confirmedAction} from '../../parts/dialog.js';
import {report} from '../../parts/notice.js';
import {isOrder} from '../../parts/outcome.js';
import {session} from '../../session.js';
import {extend} from './extend.js';
import {trigger} from './standby.js';

const acceptButton = (visit, a) => confirmedAction(a.needs_approval ? 'Approve' : 'Accept', {
  question: a.needs_approval ? `Approve ${nameOf(a)} of ${a.owner}?` : `Accept ${nameOf(a)}?`,
  effect: ['It becomes a booking, which only cancelling ends.', a.cost && `It costs ${a.owner} ${money(a.cost)}.`],
  yes: a.needs_approval ? 'Yes, approve it' : 'Yes, accept it',
  danger: false,
  work: async () => {
    await call('POST', path`/v1/holds/${a.id}/accept`).finally(visit.refresh);
    report(`${nameOf(a)} is booked.`);
  },
});

// A refusal releases the request's hold. Unlike cancelling, that fails once somebody has approved it.
const refuseButton = (visit, a) => confirmedAction('Refuse', {
  question: `Refuse ${nameOf(a)} of ${a.owner}?`,
  effect: 'Its reservations are given back, and it costs nothing.',
  yes: 'Yes, refuse it',
  work: async () => {
    await call('DELETE', path`/v1/holds/${a.id}`).finally(visit.refresh).catch(problem => {
      throw problem.code === 'wrong-state' ? new Problem({detail: 'It is already approved, so it was not refused. To end it, cancel the agreement.'}) : problem;
    });
    report(`${nameOf(a)} is refused.`);
  },
});

export const decisionButtons = (visit, a) => [acceptButton(visit, a), refuseButton(visit, a)];

function refundTerms(a) {
  const leased = a.tasks.some(task => task.leased);
  const priced = a.cost != null && a.tasks.some(task => !task.leased);
  return [
    priced && `It was to cost ${money(a.cost)}. Time at priced sites that has not passed is refunded.`,
    leased && 'The price of its lease is not refunded. The lease stays yours, and you can book something else in it.',
    !priced && !leased && a.state === 'Observed' && a.cost == null && 'It costs nothing, so there is nothing to refund.',
  ];
}

const cancelButton = (visit, a) => confirmedAction('Cancel agreement', {
  question: `Cancel ${nameOf(a)}?`,
  effect: ['What runs is stopped, and its reservations end. This cannot be undone.', ...refundTerms(a)],
  yes: 'Yes, cancel it',
  no: 'Keep it',
  work: async () => {
    const ended = await call('DELETE', path`/v1/agreements/${a.id}`).finally(visit.refresh);
    const refund = minus(a.cost, ended.cost);
    report('It is cancelled.', cents(refund) > 0 && ` ${money(refund)} is refunded.`);
  },
});

export function controls(visit, a) {
  if (isOrder(a)) return [];
  if (a.state === 'Pending' && a.needs_approval && session.admin) return decisionButtons(visit, a);
  if (a.state === 'Pending') return [a.expires && !a.needs_approval && acceptButton(visit, a), cancelButton(visit, a)];
  return a.state === 'Observed' && [
    a.standby && action('Trigger a run', () => trigger(visit, a), {class: 'primary'}),
    !a.bag && a.tasks.length > 0 && action('Extend', () => extend(visit, a)),
    cancelButton(visit, a),
  ];
}
