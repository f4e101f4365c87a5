// The event stream. EventSource can neither send headers nor listen for every type, so this reads it with fetch.

import {send} from './api.js';

const RETRY = 2000;

const next = (target, type) => new Promise(resolve => target.addEventListener(type, resolve, {once: true}));

// follow passes on batches of events until the signal aborts, and resumes where it was cut off.
// onState hears whether it is connected.
export async function follow(query, signal, onEvents, onState) {
  let after = query.after ?? 'now';
  while (!signal.aborted) {
    // A browser has six connections to a host, so a hidden tab has none, even one that was opened so.
    if (document.hidden) {
      onState(false);
      await next(document, 'visibilitychange');
      continue;
    }
    const hidden = new AbortController();
    document.addEventListener('visibilitychange', () => hidden.abort(), {signal: hidden.signal});
    try {
      const response = await send('GET', '/v1/events', {query: {...query, after}, signal: AbortSignal.any([signal, hidden.signal])});
      onState(true);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
        const lines = (rest + chunk.value).split('\n');
        rest = lines.pop();
        const events = lines.filter(line => line.startsWith('data: ')).map(line => JSON.parse(line.slice(6)));
        after = events.at(-1)?.id ?? after;
        if (events.length) onEvents(events);
      }
    } catch (problem) {
      if (problem.status === 422) after = query.after ?? 'now'; // the store was restored, and has fewer events
      if (problem.status === 404) return onState(false);
    }
    hidden.abort();
    if (signal.aborted) return;
    onState(false);
    if (!document.hidden) await new Promise(resolve => setTimeout(resolve, RETRY));
  }
}
