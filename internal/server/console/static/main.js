// Shows the page that the address names, or the sign-in.

import {resume, signIn} from './api.js';
import {h, put} from './dom.js';
import {frame} from './frame.js';
import {accountPage} from './pages/account.js';
import {accountsPage} from './pages/accounts.js';
import {agreementPage} from './pages/agreement/page.js';
import {agreementsPage} from './pages/agreements.js';
import {bookPage} from './pages/book/page.js';
import {calendarPage} from './pages/calendar/page.js';
import {marketPage} from './pages/market/page.js';
import {marketsPage} from './pages/markets.js';
import {notificationsPage} from './pages/notifications.js';
import {registryPage} from './pages/registry.js';
import {signInPage} from './pages/sign-in.js';
import {sitesPage} from './pages/sites.js';
import {teamPage, teamsPage} from './pages/teams.js';
import {usagePage} from './pages/usage.js';
import {empty, toast} from './parts/notice.js';
import {failure} from './parts/problem.js';
import {session} from './session.js';
import {Visit} from './visit.js';

// Each section has a page, and may have another for one of its things: #/markets and #/markets/spot.
const SECTIONS = {
  calendar: {title: 'Calendar', page: calendarPage},
  agreements: {title: 'Agreements', page: agreementsPage, one: agreementPage},
  book: {title: 'Book', page: bookPage},
  sites: {title: 'Sites', page: sitesPage},
  usage: {title: 'Usage', page: usagePage},
  markets: {title: 'Markets', page: marketsPage, one: marketPage},
  accounts: {title: 'Accounts', page: accountsPage, one: accountPage},
  registry: {title: 'Registry', page: registryPage},
  teams: {title: 'Teams', page: teamsPage, one: teamPage},
  notifications: {title: 'Notifications', page: notificationsPage},
};

const lostPage = () => empty('There is no such page', 'The address may be mistyped.', h('a.button', {href: '#/'}, 'Go to the calendar'));

let visit;
let turn = 0;

function readAddress() {
  const [, section, name] = location.hash.split('?')[0].split('/');
  try {
    return [section || 'calendar', name && decodeURIComponent(name)];
  } catch {
    return ['', ''];
  }
}

async function show(problem) {
  const mine = ++turn;
  visit?.end();
  let [section, name] = readAddress();
  try {
    if (section === 'sign-in') {
      history.replaceState(null, '', '#/');
      section = 'calendar';
      // A link that is opened a second time is refused, but leaves the session that it began.
      await signIn(name ?? '').catch(error => problem = error);
      name = '';
    }
    await resume();
  } catch (error) {
    problem ??= error;
  }
  if (mine !== turn) return;
  if (!session.caller) {
    document.title = 'Sign in · Parley';
    put(document.body, signInPage(problem, show)).querySelector('input').focus();
    return;
  }
  const found = Object.hasOwn(SECTIONS, section) ? SECTIONS[section] : {title: 'Not found'};
  const {element, main, showState} = frame(SECTIONS, section, show);
  document.title = `${found.title} · Parley`;
  visit = new Visit(showState);
  document.body.replaceChildren(element);
  put(main, (found[name ? 'one' : 'page'] ?? lostPage)(visit, name)).focus({preventScroll: true});
  scrollTo(0, 0);
  if (problem) toast(failure(problem));
}

addEventListener('hashchange', () => show());
addEventListener('signedout', event => show(event.detail));
// Another tab has signed in or out, and so has changed whose cookie this one sends.
addEventListener('storage', event => event.key === 'csrf' && location.reload());
show();
