// The files that an agreement's tasks have made.

import {list, send} from '../../api.js';
import {h, path} from '../../dom.js';
import {bytes} from '../../format.js';
import {action} from '../../parts/action.js';
import {tell} from '../../parts/dialog.js';
import {download} from '../../parts/layout.js';
import {empty} from '../../parts/notice.js';
import {siteTag} from '../../parts/sites.js';
import {table} from '../../parts/table.js';
import {SECOND, when} from '../../time.js';

// A link cannot carry the session's CSRF token, so a file is fetched whole before the browser saves it.
const LARGEST_DOWNLOAD = 1e9;
const MOST_TRIES = 60;

async function fetchFile(visit, url) {
  for (let tries = 1; ; tries++) {
    try {
      const response = await send('GET', url, {signal: visit.signal});
      return await response.blob();
    } catch (problem) {
      if (problem.status !== 503 || tries === MOST_TRIES) throw problem;
    }
    await new Promise(resolve => setTimeout(resolve, 2 * SECOND)); // it is on its way from its site
  }
}

async function save(visit, id, file) {
  if (file.bytes > LARGEST_DOWNLOAD) {
    tell(`${file.path} is too large for the console`,
      h('p', 'This command downloads all outputs, and goes on if it is cut off:'), h('pre', `parley fetch ${id}`));
    return;
  }
  const segments = file.path.split('/');
  const url = path`/v1/agreements/${id}/tasks/${file.task}/files/` + segments.map(encodeURIComponent).join('/');
  download(segments.at(-1), await fetchFile(visit, url));
}

export function filesPanel(visit, current) {
  const {id} = current().a;
  let wanted = 1;
  const loadMore = files => {
    wanted = files.length + 1;
    region.refresh();
  };
  const region = visit.region(() => list(path`/v1/agreements/${id}/files`, {}, wanted), files => [
    table(files, {
      'File': file => [file.path, file.remote && h('small', `copied to ${file.remote}`)],
      'Task': file => file.task,
      'Site': file => siteTag(file.site),
      'Made': file => when(file.made),
      '#Size': file => bytes(file.bytes),
      '_Actions': file => action('Download', () => save(visit, id, file), {'data-key': file.task}),
    }, empty('No outputs', 'The files that a task lists as its outputs show here once it has made them.')),
    files.more && h('footer', 'There are more.', h('button', {onclick: () => loadMore(files)}, 'Load more')),
  ]);
  return region;
}
