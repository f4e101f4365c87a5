// Each site has one colour throughout the console, by its place in the service's list.

import {list} from '../api.js';
import {h} from '../dom.js';

const COLOURS = 8, places = new Map();

export function colourOf(site) {
  if (!places.has(site)) places.set(site, places.size);
  return {'--site': `var(--series-${places.get(site) % COLOURS})`};
}

export async function loadSites() {
  const sites = await list('/v1/sites');
  sites.forEach(site => colourOf(site.name));
  return sites;
}

export const siteTag = site => h('span.site', {style: colourOf(site)}, site);
export const sitesOf = tasks => h('span.tags', [...new Set(tasks.map(task => task.site))].sort().map(siteTag));
