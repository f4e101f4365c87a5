// Shows the page that the address names, or the sign-in.

import {resume, session, signIn} from './api.js';
import {h, put} from './dom.js';
import {frame} from './frame.js';
import {accountPage, accountsPage} from './pages/accounts.js';
import {agreementPage} from './pages/agreement.js';
import {agreementsPage} from './pages/agreements.js';
import {bookPage} from './pages/book.js';
import {calendarPage} from './pages/calendar.js';
import {marketPage} from './pages/market.js';
import {marketsPage} from './pages/markets.js';
import {registryPage} from './pages/registry.js';
import {signInPage} from './pages/sign-in.js';
import {sitesPage} from './pages/sites.js';
import {teamPage, teamsPage} from './pages/teams.js';
import {empty, failure, toast} from './parts/notice.js';
import {forgetTables} from './parts/table.js';
import {Visit} from './visit.js';

// Each section has a page, and may have another for one of its things: #/markets and #/markets/spot.
const SECTIONS = {
  calendar: {title: 'Calendar', page: calendarPage},
  agreements: {title: 'Agreements', page: agreementsPage, one: agreementPage},
  book: {title: 'Book', page: bookPage},
  sites: {title: 'Sites', page: sitesPage},
  markets: {title: 'Markets', page: marketsPage, one: marketPage},
  accounts: {title: 'Accounts', page: accountsPage, one: accountPage},
  registry: {title: 'Registry', page: registryPage},
  teams: {title: 'Teams', page: teamsPage, one: teamPage},
};

const lostPage = () => empty('There is no such page', 'The address may be mistyped.', h('a.button', {href: '#/'}, 'Go to the calendar'));

let visit, turn = 0;

function readAddress() {
  const [, section, name] = location.hash.split('/');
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
  forgetTables();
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
