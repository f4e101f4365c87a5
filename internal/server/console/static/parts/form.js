// Forms, and the one way to show what is wrong with one: at the field that is at fault, if there is one.

import {Problem, newKey} from '../api.js';
import {h, put} from '../dom.js';
import {perform} from './action.js';
import {values} from './field.js';
import {causeOf, explain, failure, sentence} from './problem.js';

function clearFieldErrors(element) {
  for (const error of element.querySelectorAll('.field-error')) error.remove();
  for (const control of element.elements) control.ariaInvalid = null;
}

// showAtField reports whether the form has a field of that name.
function showAtField(element, name, problem) {
  const control = [...element.elements].find(candidate => name && candidate.name === name);
  if (!control || control.closest('[hidden]')) return false;
  control.closest('details')?.setAttribute('open', '');
  const words = problem.missing ? explain(problem) : sentence(causeOf(problem)); // the place of what is missing is not this field
  control.closest('label').append(h('small.field-error', {role: 'alert'}, words));
  control.ariaInvalid = true;
  control.focus();
  return true;
}

// form returns a form with these parts:
//
//   fields    Its content.
//   label     The words on its button. With danger, the button warns.
//   submit    Is called with the values and an idempotency key. The key stays the same until submit
//             succeeds or something is changed, so sending again after a lost answer has one effect.
//   fieldOf   Returns the name of the field that a refusal is about. The default is the refusal's place.
//   preview   Returns what the values come to, which is shown above the button as they are typed.
//   dismiss   A second button.
export function form({fields, label, danger, submit, fieldOf, preview, dismiss}) {
  let key = newKey();
  const trouble = h('div.trouble');
  const outlook = h('div.outlook', {'aria-live': 'polite'});
  const button = h(danger ? 'button.primary.danger' : 'button.primary', label);
  const element = h('form.stack', {novalidate: true}, fields, outlook, trouble, h('div.actions', button, dismiss));

  function showPreview() {
    try {
      put(outlook, preview?.(values(element)));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      put(outlook); // the form is not complete yet
    }
  }

  async function send() {
    put(trouble);
    clearFieldErrors(element);
    await submit(values(element), key);
    key = newKey();
  }

  function showRefusal(problem) {
    const shown = showAtField(element, fieldOf?.(problem) ?? problem.place, problem);
    if (!shown) put(trouble, failure(problem));
  }

  element.addEventListener('input', () => {
    key = newKey();
    clearFieldErrors(element);
    showPreview();
  });
  element.addEventListener('submit', event => {
    event.preventDefault();
    perform(button, send, showRefusal);
  });
  showPreview();
  return element;
}
