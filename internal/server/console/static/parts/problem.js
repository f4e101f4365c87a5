// The service's words and refusals, as a person should read them.

import {Problem} from '../api.js';
import {h} from '../dom.js';
import {localTimes} from '../time.js';
import {notice} from './notice.js';

export function sentence(text) {
  const said = localTimes(text);
  return said.charAt(0).toUpperCase() + said.slice(1);
}

// causeOf returns what is wrong, without the place.
export function causeOf({message, place}) {
  return place && message.startsWith(`${place}: `) ? message.slice(place.length + 2) : message;
}

// explain words a refusal. It leaves out a path in XML, unless the problem's inOwnXML says that the viewer wrote that XML.
export function explain(problem) {
  const generated = problem.place?.startsWith('AgreementOffer') && !problem.inOwnXML;
  const said = sentence(generated ? causeOf(problem) : problem.message);
  return problem.missing?.file ? `${said}. Add that file under Input files.` : said;
}

export function failure(problem, retry) {
  if (!(problem instanceof Problem)) console.error(problem); // a fault of the console's own
  return notice('bad',
    h('p', explain(problem)),
    retry && h('button', {type: 'button', onclick: retry}, 'Try again'));
}
