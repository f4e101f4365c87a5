// A visit is one stay on one page. It keeps the page's regions current, and ends all that when the viewer leaves.

import {h, put} from './dom.js';
import {follow} from './events.js';
import {loading} from './parts/notice.js';
import {failure} from './parts/problem.js';

// Others' bookings and sites' health cause no events of the viewer's, so regions are also loaded this often.
const POLL = 10_000;
// A burst of events causes one load, and the next waits this long, or twice as long as that took.
const PAUSE = 250;

export class Visit {
  #ended = new AbortController();
  #regions = [];
  signal = this.#ended.signal;

  constructor(onState) {
    this.onState = onState;
    const timer = setInterval(() => document.hidden || this.refresh(), POLL);
    this.signal.addEventListener('abort', () => clearInterval(timer));
  }

  end() { this.#ended.abort(); }

  refresh = () => {
    for (const region of this.#regions) if (region.isConnected) region.refresh();
  };

  // follow refreshes the page on each event, and when the service is back after a break.
  follow(query, onEvents) {
    let broken = false;
    follow(query, this.signal, events => { onEvents?.(events); this.refresh(); }, live => {
      this.onState(live);
      if (live && broken) this.refresh();
      broken = !live;
    });
  }

  // region returns an element that shows draw(await load()). If a later load fails, what it shows stays, under the reason.
  // A draw that returns the same element as before has updated that itself.
  region(load, draw) {
    const trouble = h('div.trouble');
    const content = h('div.stack', loading('Loading'));
    const region = h('div.region', trouble, content);
    let shown;
    let busy = false;
    let again = false;
    const attempt = async () => {
      try {
        const data = await load();
        const state = JSON.stringify(data);
        if (this.signal.aborted) return;
        put(trouble);
        if (state === shown) return;
        const drawn = draw(data);
        if (drawn !== content.firstChild) put(content, drawn);
        shown = state;
      } catch (error) {
        if (shown === undefined) put(content);
        put(trouble, failure(error, region.refresh));
      }
    };
    region.refresh = async () => {
      again = busy;
      if (busy) return;
      busy = true;
      do {
        again = false;
        const began = performance.now();
        await attempt();
        await new Promise(resolve => setTimeout(resolve, Math.max(PAUSE, 2 * (performance.now() - began))));
      } while (again && !this.signal.aborted);
      busy = false;
    };
    this.#regions.push(region);
    region.refresh();
    return region;
  }
}
