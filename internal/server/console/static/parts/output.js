import {text} from '../api.js';
import {h, put} from '../dom.js';
import {SECOND} from '../time.js';

const NEAR_THE_END = 24; // pixels

// output shows what a program has printed. While isGrowing says so, it is loaded every second.
// It follows the end, unless the viewer has scrolled away from there.
export function output(visit, url, isGrowing) {
  const pre = h('pre', {tabindex: 0});
  const region = visit.region(() => text(url), printed => {
    const following = pre.scrollHeight - pre.scrollTop - pre.clientHeight < NEAR_THE_END;
    put(pre, printed || 'It has printed nothing.');
    if (following) queueMicrotask(() => pre.scrollTo({top: pre.scrollHeight})); // by then it is on the page
    return pre;
  });
  const timer = setInterval(() => {
    if (!region.isConnected) clearInterval(timer);
    else if (!document.hidden && isGrowing()) region.refresh();
  }, SECOND);
  return region;
}
