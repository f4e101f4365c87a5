// Dialogs: one tells, one asks, and one confirms what cannot be undone.

import {h} from '../dom.js';
import {bookmark} from '../focus.js';
import {action} from './action.js';
import {form} from './form.js';

// open calls content with a function that closes the dialog, and gives the focus back.
function open(title, content) {
  const restoreFocus = bookmark();
  const element = h('dialog', {'aria-label': title}, h('h2', title));
  const close = () => {
    if (!element.isConnected) return;
    element.close();
    element.remove();
    restoreFocus();
  };
  element.addEventListener('close', close);
  element.append(content(close));
  document.body.append(element);
  element.showModal();
}

export function tell(title, ...content) {
  open(title, close => h('div.stack', content, h('div.actions', h('button', {type: 'button', onclick: close}, 'Close'))));
}

// ask takes the parts of a form, and closes once that has been sent. If submit returns
// a function, that is called next. It may open the following dialog.
export function ask(title, {submit, no = 'Go back', safeFirst, ...parts}) {
  open(title, close => form({
    ...parts,
    dismiss: h('button', {type: 'button', onclick: close, autofocus: safeFirst}, no),
    submit: async (given, key) => {
      const next = await submit(given, key);
      close();
      if (typeof next === 'function') next();
    },
  }));
}

// confirm asks a question, says the effect, and calls work with an idempotency key on a yes.
// The focus starts on the no, so that a second Enter does no harm.
export function confirm({question, effect, yes, no, danger = true, work}) {
  const fields = [effect].flat().filter(Boolean).map(part => typeof part === 'string' ? h('p', part) : part);
  ask(question, {fields, label: yes, no, danger, safeFirst: true, submit: (_, key) => work(key)});
}

// confirmedAction is a button for what cannot be undone. It takes the parts of a confirm.
export const confirmedAction = (label, parts) => action(label, () => confirm(parts), {class: parts.danger === false ? 'primary' : 'danger'});
