import {text} from '../api.js';
import {h, put} from '../dom.js';

// output shows what a program has printed, as it grows. The element stays, and so does the place that it is scrolled to.
export function output(visit, url) {
  const pre = h('pre', {tabindex: 0});
  return visit.region(() => text(url), printed => put(pre, printed || 'It has printed nothing.'));
}
