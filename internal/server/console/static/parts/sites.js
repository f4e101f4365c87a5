// Each site has one colour throughout the console: the next in turn when this browser first saw it.

import {h} from '../dom.js';

const COLOURS = 8;
const seen = JSON.parse(localStorage.getItem('sites')) ?? [];

export function colourOf(site) {
  if (!seen.includes(site)) {
    seen.push(site);
    localStorage.setItem('sites', JSON.stringify(seen));
  }
  return {'--site': `var(--series-${seen.indexOf(site) % COLOURS})`};
}

export const siteTag = site => h('span.site', {style: colourOf(site)}, site);
export const sitesOf = tasks => h('span.tags', [...new Set(tasks.map(task => task.site))].sort().map(siteTag));
