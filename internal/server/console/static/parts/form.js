// Fields, forms and dialogs. The service checks what is typed, and its refusal is shown as it is.

import {newKey} from '../api.js';
import {h, put} from '../dom.js';
import {failure, toast} from './notice.js';

const labelled = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));

export const field = (label, name, {hint, ...attributes} = {}) => labelled(label, h('input', {name, autocomplete: 'off', ...attributes}), hint);
export const countField = (label, name, attributes) => field(label, name, {type: 'number', min: 1, ...attributes});
export const timeField = (label, name, attributes) => field(label, name, {type: 'datetime-local', ...attributes});
export const moneyField = (label, name, attributes) => field(label, name, {type: 'number', min: 0, step: 0.01, 'data-money': true, ...attributes});
export const checkbox = (label, name) => h('label.check', h('input', {type: 'checkbox', name}), label);
export const row = (...fields) => h('div.fields', fields);

// select takes each option as its text, or as [value, text].
export const select = (label, name, options, chosen) => labelled(label, h('select', {name}, options.map(option => {
  const [value, text = value] = [option].flat();
  return h('option', {value, selected: value === chosen}, text);
})));

// values returns what has been filled in, as the API takes it.
export function values(form) {
  const all = Object.create(null);
  for (const control of form.elements) {
    const {name, type} = control, value = control.value?.trim();
    if (!name || !value || (type === 'checkbox' && !control.checked)) continue;
    else if (type === 'checkbox') all[name] = true;
    else if (type === 'datetime-local') all[name] = new Date(value).toISOString().replace('.000', '');
    else all[name] = type === 'number' && !('money' in control.dataset) ? Number(value) : value;
  }
  return all;
}

// once runs work unless the control's last is still under way. It leaves the control enabled, so that it keeps the focus.
async function once(control, work, onFailure) {
  if (control.ariaBusy) return;
  control.ariaBusy = true;
  try {
    await work();
  } catch (error) {
    onFailure(failure(error));
  }
  control.ariaBusy = null;
}

export const action = (label, work, attributes) =>
  h('button', {type: 'button', ...attributes, onclick: event => once(event.currentTarget, work, toast)}, label);

// form calls submit(values, key). The key stays the same until that succeeds or something is
// changed, so sending again after a lost answer has one effect.
export function form(fields, label, submit, ...buttons) {
  let key = newKey();
  const trouble = h('div.trouble'), button = h('button.primary', label);
  return h('form.stack', {oninput: () => key = newKey(), onsubmit: event => {
    event.preventDefault();
    once(button, async () => {
      put(trouble);
      await submit(values(event.target), key);
      key = newKey();
    }, problem => put(trouble, problem));
  }}, fields, trouble, h('div.actions', button, buttons));
}

export function dialog(title, content) {
  const element = h('dialog', {'aria-label': title, onclose: () => element.remove()}, h('h2', title));
  const close = () => element.close();
  element.append(content(close, h('button', {type: 'button', onclick: close}, 'Close')));
  document.body.appendChild(element).showModal();
}

// ask opens a form in a dialog, which closes when it has been sent.
export const ask = (title, fields, label, submit) => dialog(title, (close, closeButton) =>
  form(fields, label, async (...given) => { await submit(...given); close(); }, closeButton));

export const tell = (title, ...content) => dialog(title, (_, closeButton) => h('div.stack', content, h('div.actions', closeButton)));
