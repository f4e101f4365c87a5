// What a page says in place of, or beside, its data.

import {h} from '../dom.js';

const TOAST_TIME = 8000;

export const notice = (tone, ...content) => h(`div.notice.${tone}`, {role: tone === 'bad' ? 'alert' : 'note'}, content);

export const empty = (title, advice, ...actions) => h('div.empty', h('strong', title), advice && h('p', advice), actions);

export const loading = label => h('div.loading', {'role': 'status', 'aria-label': label});

// toast shows a notice for a while.
export function toast(element) {
  document.querySelector('.toast')?.remove();
  const shown = document.body.appendChild(h('div.toast', {role: 'status'}, element));
  setTimeout(() => shown.remove(), TOAST_TIME);
}

// report says that an action has succeeded.
export const report = (...words) => toast(notice('good', h('p', words)));
