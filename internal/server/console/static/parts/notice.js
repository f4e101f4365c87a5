// What a page says in place of, or beside, its data.

import {Problem} from '../api.js';
import {h} from '../dom.js';
import {sentence} from '../format.js';

export const notice = (tone, ...content) => h(`div.notice.${tone}`, {role: tone === 'bad' ? 'alert' : 'note'}, content);

export const empty = (title, advice, ...actions) => h('div.empty', h('strong', title), advice && h('p', advice), actions);

export function failure(error, retry) {
  if (!(error instanceof Problem)) console.error(error); // a fault of the console's own
  return notice('bad', h('p', error.place && !error.message.includes(error.place) && `${error.place}: `, sentence(error.message)),
    retry && h('button', {type: 'button', onclick: retry}, 'Try again'));
}

// toast says for a while how an action went.
export function toast(element) {
  document.querySelector('.toast')?.remove();
  const shown = document.body.appendChild(h('div.toast', {role: 'status'}, element));
  setTimeout(() => shown.remove(), 8000);
}
