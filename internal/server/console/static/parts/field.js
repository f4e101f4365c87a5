// The fields of forms. Each kind reads what is typed, and returns it as the service takes it.

import {Problem} from '../api.js';
import {h} from '../dom.js';
import {parseMoney} from '../money.js';
import {session} from '../session.js';
import {SECOND, parseLength, stamp} from '../time.js';

// readers has, for an input, a function from its text to its value, and the advice for when that returns null.
const readers = new WeakMap();

const labelled = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));

export function field(label, name, {hint, read, advice, ...attributes} = {}) {
  const input = h('input', {name, autocomplete: 'off', ...attributes});
  if (read) readers.set(input, {read, advice});
  return labelled(label, input, hint);
}

export const countField = (label, name, attributes) => field(label, name, {type: 'number', min: 1, read: Number, ...attributes});

export const timeField = (label, name, attributes) => field(label, name, {type: 'datetime-local', read: stamp, ...attributes});

// The value of a lengthField is in seconds.
export const lengthField = (label, name, attributes) => field(label, name, {
  read: text => Math.ceil(parseLength(text) / SECOND) || null,
  advice: 'Give a length with its unit, such as 30 min or 2 hours.',
  ...attributes,
});

export const memoryField = (label, name, attributes) => field(label, name, {
  read: text => /^[\d.]+\s*[kmgt]i?b?$/i.test(text) ? text.replace(/\s/g, '') : null,
  advice: 'Give a size with its unit, such as 8 GiB.',
  ...attributes,
});

export const moneyField = (label, name, {places = 2, ...attributes} = {}) => field(`${label} (${session.currency})`, name, {
  inputmode: 'decimal',
  read: text => parseMoney(text, places),
  advice: `Give an amount with at most ${places} decimals, such as 12.50.`,
  ...attributes,
});

export const checkbox = (label, name, checked) => h('label.check', h('input', {type: 'checkbox', name, checked}), label);

// options takes each option as its text, or as [value, text].
export const options = (all, chosen) => all.map(option => {
  const [value, text = value] = [option].flat();
  return h('option', {value, selected: value === chosen}, text);
});

export const select = (label, name, all, chosen) => labelled(label, h('select', {name}, options(all, chosen)));

export const row = (...fields) => h('div.fields', fields);

// disclosure holds the fields that few need.
export const disclosure = (summary, ...fields) => h('details', h('summary', summary), h('div.stack', fields));

export const problemAt = (name, detail) => new Problem({place: name, detail});

function valueOf(control) {
  if (control.type === 'checkbox') return control.checked || undefined;
  const text = control.value.trim();
  if (control.required && !text && !control.validity.badInput) throw problemAt(control.name, 'Fill this in.');
  if (!control.validity.valid) throw problemAt(control.name, control.validationMessage);
  if (!text) return undefined;
  const {read, advice} = readers.get(control) ?? {read: String};
  const value = read(text);
  if (value === null) throw problemAt(control.name, advice);
  return value;
}

// values returns what has been filled in, by name. It throws a Problem for the first field that it cannot read.
export function values(form) {
  const all = Object.create(null);
  for (const control of form.elements) {
    if (!control.name || control.closest('[hidden]')) continue;
    const value = valueOf(control);
    if (value !== undefined) all[control.name] = value;
  }
  return all;
}
