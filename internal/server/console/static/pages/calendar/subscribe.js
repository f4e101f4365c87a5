// The address of the viewer's calendar feed.

import {call} from '../../api.js';
import {h} from '../../dom.js';
import {ask, confirmedAction, tell} from '../../parts/dialog.js';
import {field} from '../../parts/field.js';
import {report} from '../../parts/notice.js';
import {when} from '../../time.js';

const withdrawButton = () => confirmedAction('Withdraw the address', {
  question: 'Withdraw your calendar’s address?',
  effect: 'Calendar programs that use it get no more updates.',
  yes: 'Yes, withdraw it',
  work: async () => {
    await call('DELETE', '/v1/calendar/key');
    report('The address is withdrawn.');
  },
});

const showAddress = ({url, expires}) => tell('Your calendar’s address', field('Copy it now: it is shown once', 'url', {
  value: location.origin + url,
  readonly: true,
  onfocus: event => event.target.select(),
  hint: expires ? `It ends with the token that you signed in with, on ${when(expires)}.` : 'It ends if what you signed in with is revoked.',
}));

export const subscribe = () => ask('Subscribe in a calendar program', {
  fields: [
    h('p', 'The address shows the names, times and sites of your bookings to whoever has it, and can do nothing else. A new one replaces any that you had.'),
    h('div', withdrawButton()),
  ],
  label: 'Make an address',
  submit: async () => {
    const link = await call('POST', '/v1/calendar/key');
    return () => showAddress(link);
  },
});
