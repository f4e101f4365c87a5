// The service's words and refusals, as a person should read them.

import {Problem} from '../api.js';
import {h} from '../dom.js';
import {localTimes} from '../time.js';
import {notice} from './notice.js';

// Some of the service's words are meant for programs, or for the command line.
const REWORDINGS = [
  [/(?:(?:Get|Post|Put|Delete) "[^"]*": )?dial tcp[^;)]*/g, 'its address does not answer'],
  [/(?:(?:GET|POST|PUT|DELETE) \S+ )?giving up after \d+ attempt\(s\): /g, ''],
  [/send a valid token as "Authorization.*/, 'the service does not know that token. Check that you copied all of it.'],
  [/set one with --default-runtime.*/, 'fill in a default runtime, under More'],
  [/book with the command line, which uploads such an input.*/, 'add that file under Input files'],
  [/only the command line reads a file beside the document, such as (".*")/, 'it needs the file $1: add that under Input files'],
];

export const plainly = (text = '') => localTimes(REWORDINGS.reduce((said, [words, instead]) => said.replace(words, instead), text));

export function sentence(text) {
  const said = plainly(text);
  return said.charAt(0).toUpperCase() + said.slice(1);
}

// causeOf returns what is wrong, without the place.
export function causeOf({message, place}) {
  return place && message.startsWith(`${place}: `) ? message.slice(place.length + 2) : message;
}

// explain words a refusal. It leaves out a path in XML, unless the problem's inOwnXML says that the viewer wrote that XML.
export function explain(problem) {
  const generated = problem.place?.startsWith('AgreementOffer') && !problem.inOwnXML;
  return sentence(generated ? causeOf(problem) : problem.message);
}

export function failure(problem, retry) {
  if (!(problem instanceof Problem)) console.error(problem); // a fault of the console's own
  return notice('bad',
    h('p', explain(problem)),
    retry && h('button', {type: 'button', onclick: retry}, 'Try again'));
}
