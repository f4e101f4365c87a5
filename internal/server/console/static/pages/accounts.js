// The list of accounts, and opening one.

import {call, list} from '../api.js';
import {h, path} from '../dom.js';
import {money} from '../money.js';
import {action} from '../parts/action.js';
import {ask, confirm} from '../parts/dialog.js';
import {field} from '../parts/field.js';
import {card, heading} from '../parts/layout.js';
import {empty, notice} from '../parts/notice.js';
import {badge} from '../parts/outcome.js';
import {table} from '../parts/table.js';
import {session} from '../session.js';

// unknownClient returns a warning if a name may be mistyped. It is for admins.
export async function unknownClient(name) {
  const known = await list('/v1/clients');
  return !known.includes(name) && notice('wary',
    h('p', 'No token, certificate or group has the name ', h('strong', name), '. Check its spelling. A client who signs in with OIDC is not known in advance.'));
}

async function open(name) {
  await call('POST', '/v1/accounts', {json: {name}});
  location.hash = path`#/accounts/${name}`;
}

const openForAnother = () => ask('Open an account', {
  fields: field('Client', 'name', {required: true}),
  label: 'Open',
  submit: async ({name}) => {
    const warning = await unknownClient(name);
    if (!warning) return open(name);
    return () => confirm({question: 'Open it for an unknown client?', effect: warning, yes: 'Yes, open it', danger: false, work: () => open(name)});
  },
});

const accountsTable = accounts => table(accounts, {
  'Account': a => h('a', {href: path`#/accounts/${a.name}`}, a.name),
  'State': a => badge(a.closed ? 'closed' : 'open'),
  '#Balance': a => money(a.balance),
  '#In escrow': a => money(a.escrowed),
  '#Owes': a => money(a.owes),
}, empty('You have no account', 'You need one only for priced sites and markets. An admin pays into it.',
  action('Open my account', () => open(session.name), {class: 'primary'})));

export function accountsPage(visit) {
  visit.follow({everyone: session.admin});
  return [
    heading('Accounts', 'Money pays for priced sites and for leases.', session.admin && action('Open an account', openForAnother, {class: 'primary'})),
    card(null, null, visit.region(() => list('/v1/accounts'), accountsTable)),
  ];
}
