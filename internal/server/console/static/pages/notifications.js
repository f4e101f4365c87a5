// The addresses at which the viewer is told of their work.

import {call, list} from '../api.js';
import {h, path} from '../dom.js';
import {action} from '../parts/action.js';
import {ask, confirmedAction} from '../parts/dialog.js';
import {checkbox, field, problemAt} from '../parts/field.js';
import {card, heading} from '../parts/layout.js';
import {empty, report} from '../parts/notice.js';
import {badge} from '../parts/outcome.js';
import {sentence} from '../parts/problem.js';
import {table} from '../parts/table.js';

const OCCASIONS = {start: 'starts', end: 'ends', risk: 'is at risk', failure: 'fails'};

const MEDIA = {
  email: {title: 'Add an email address', label: 'Email address', type: 'email'},
  chat: {title: 'Add a chat', label: 'The URL of its incoming hook', type: 'url', hint: 'An admin must have allowed its host.'},
};

const enterCode = (visit, address) => ask(`Confirm ${address}`, {
  fields: field('Code', 'code', {required: true, hint: 'It is in the email that was sent there.'}),
  label: 'Confirm',
  no: 'Later',
  fieldOf: () => 'code',
  submit: async json => {
    await call('POST', '/v1/notifications/confirmations', {json});
    visit.refresh();
    report(`${address} is confirmed.`);
  },
});

function add(visit, medium) {
  const {title, label, ...attributes} = MEDIA[medium];
  ask(title, {
    fields: [
      field(label, 'address', {required: true, ...attributes}),
      Object.entries(OCCASIONS).map(([occasion, words]) => checkbox(`When my work ${words}`, occasion, true)),
    ],
    label: 'Add',
    submit: async given => {
      const on = Object.keys(OCCASIONS).filter(occasion => given[occasion]);
      if (!on.length) throw problemAt('', 'Choose at least one occasion.');
      const added = await call('POST', '/v1/notifications', {json: {medium, address: given.address, on}});
      visit.refresh();
      return !added.confirmed && (() => enterCode(visit, added.address));
    },
  });
}

const removeButton = (visit, n) => confirmedAction('Remove', {
  question: `Remove ${n.address}?`,
  effect: 'Nothing more is sent there.',
  yes: 'Yes, remove it',
  work: () => call('DELETE', path`/v1/notifications/${n.id}`).finally(visit.refresh),
});

const addressesTable = (visit, addresses) => table(addresses, {
  'Address': n => [n.address, n.problem && h('small', `The last message failed. ${sentence(n.problem)}`)],
  'State': n => badge(n.confirmed ? 'confirmed' : 'unconfirmed'),
  'When your work': n => (n.on ?? Object.keys(OCCASIONS)).map(occasion => OCCASIONS[occasion]).join(', '),
  '_Actions': n => [!n.confirmed && action('Enter the code', () => enterCode(visit, n.address)), removeButton(visit, n)],
}, empty('You are told nowhere', 'Add an address, and you need not watch the console.'));

export function notificationsPage(visit) {
  visit.follow({});
  return [
    heading('Notifications', 'Be told when your work starts, ends, is at risk or fails.',
      action(MEDIA.chat.title, () => add(visit, 'chat')),
      action(MEDIA.email.title, () => add(visit, 'email'), {class: 'primary'})),
    card(null, null, visit.region(() => list('/v1/notifications'), addresses => addressesTable(visit, addresses))),
  ];
}
