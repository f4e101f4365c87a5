// The one place where elements are made. A string is always a text node or an attribute's value, and is never parsed.

import {bookmark} from './focus.js';

function fill(element, [first, ...rest]) {
  const hasAttributes = first?.constructor === Object;
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'style') for (const property in value) element.style.setProperty(property, value[property]);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(nodes(hasAttributes ? rest : [first, rest]));
  return element;
}

// nodes leaves out null, undefined and false, so that a child can be written as condition && child.
function nodes(children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) all.append(child);
  return all;
}

function make(create, selector, rest) {
  const [tag, ...classes] = selector.split('.');
  const element = fill(create(tag), rest);
  element.classList.add(...classes);
  return element;
}

// h('a.button', {href}, 'text', child, [more]) is an HTML element, and svg() an SVG one. The attributes are optional.
export const h = (selector, ...rest) => make(tag => document.createElement(tag), selector, rest);
export const svg = (selector, ...rest) => make(tag => document.createElementNS('http://www.w3.org/2000/svg', tag), selector, rest);

// put replaces an element's children, and keeps the keyboard's place among them.
export function put(parent, ...children) {
  const hasFocus = document.activeElement !== parent && parent.contains(document.activeElement);
  const restoreFocus = hasFocus ? bookmark() : null;
  parent.replaceChildren(nodes(children));
  restoreFocus?.();
  return parent;
}

// path`/v1/markets/${name}` escapes what is put into it.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));
