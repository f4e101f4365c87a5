// The summary of a plan, which a quote and an agreement share.

import {h, path} from '../dom.js';
import {count, nameOf, number} from '../format.js';
import {money} from '../money.js';
import {mayRead} from '../session.js';
import {between, exactly, when} from '../time.js';
import {figures} from './layout.js';
import {notice} from './notice.js';
import {isOver, showTally, tallyOf, tallyOfBag} from './outcome.js';
import {sentence} from './problem.js';

const MOST_WARNINGS = 5;

// agreementLink is only a name if the agreement is another client's.
export const agreementLink = a => mayRead(a.owner) ? h('a', {href: path`#/agreements/${a.id}`}, nameOf(a)) : nameOf(a);

export const sitesIn = plan => [...new Set(plan.tasks.map(task => task.site))].sort();

function warningsOf(a) {
  if (a.expires && a.state === 'Pending') return [`It is held${a.needs_approval ? ' for an admin’s approval' : ''} until ${exactly(a.expires)}.`];
  return a.warnings?.slice(0, MOST_WARNINGS) ?? [];
}

export const remarks = a => [
  a.problem && notice(a.state === 'Pending' ? 'wary' : 'bad', sentence(a.problem)),
  warningsOf(a).map(warning => notice('wary', sentence(warning))),
  a.notes && notice('quiet', h('div', a.notes.map(note => h('p', sentence(note))))),
];

function timeFigures(a) {
  if (!isOver(a)) return [a.start && ['Starts', when(a.start)], a.end && ['Ends', when(a.end), a.start && `after ${between(a.start, a.end)}`]];
  const began = a.state !== 'Rejected' && Date.parse(a.start) <= Date.parse(a.ended);
  if (began) return [['Started', when(a.start)], ['Ended', when(a.ended), `after ${between(a.start, a.ended)}`]];
  return [a.start && ['Was to start', when(a.start)], ['Ended', when(a.ended), a.start && 'before it began']];
}

function workFigure(a) {
  const {member, bag, standby} = a;
  if (member) return ['Team', h('a', {href: path`#/teams/${member.team}`}, member.team), `${member.name}, for ${money(member.wage)} an hour`];
  if (standby) return ['Runs', number(standby.runs), `${number(standby.met)} met, ${number(standby.missed)} missed`];
  if (!a.id) return ['Tasks', number(bag?.tasks ?? a.tasks.length), `at ${sitesIn(a).join(', ')}`];
  const tally = bag ? tallyOfBag(bag) : tallyOf(a.tasks);
  return ['Tasks', number(tally.tasks), showTally(tally)];
}

// A task that fails is a violation too, although it breaks no guarantee of the offer's.
function violationFigure(a, violations) {
  const note = a.guarantees.length > 0 ? `it has ${count(a.guarantees.length, 'guarantee')}` : 'of its schedule';
  return ['Violations', `${number(violations.length)}${violations.more ? '+' : ''}`, note];
}

function costFigure(a) {
  const leased = a.tasks.some(task => task.leased);
  if (a.cost == null) return leased ? ['Cost', 'Paid', 'with your lease'] : ['Cost', 'Free'];
  return ['Cost', money(a.cost)];
}

// planFigures takes the violations of an agreement. A quote has none.
export const planFigures = (a, violations) => figures(...timeFigures(a), workFigure(a), violations && violationFigure(a, violations), costFigure(a));
