// The choice of how far back a report reaches.

import {DAY, stamp, when} from '../time.js';
import {choices} from './layout.js';

const DAYS = {'7 days': 7, '30 days': 30, 'All': Infinity};

// periodChoice returns an element with the properties from, as routes take it, and words, which name the period.
export function periodChoice(onChoose) {
  const set = name => {
    element.from = name === 'All' ? undefined : stamp(Date.now() - DAYS[name] * DAY);
    element.words = element.from ? `since ${when(element.from)}` : 'since the records began';
  };
  const element = choices(Object.keys(DAYS), name => {
    set(name);
    onChoose();
  }, '30 days');
  set('30 days');
  return element;
}
