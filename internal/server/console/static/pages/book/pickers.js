// The controls with which files are chosen. Each fires input at its form when its files change.

import {h, put} from '../../dom.js';
import {bytes, count} from '../../format.js';
import {icon} from '../../parts/icon.js';

const ADVICE = 'A Slurm or PBS script, a request in YAML or JSON, or another tool’s workflow';
const MOST_LISTED = 8;

const announce = element => element.dispatchEvent(new Event('input', {bubbles: true}));

// requestPicker returns an element with the method file, which returns the script or workflow, if one is chosen.
export function requestPicker(onChosen) {
  const input = h('input', {type: 'file'});
  const label = h('span');
  const remove = h('button.link', {type: 'button'}, 'Remove the file');
  const element = h('div', h('label.drop', icon('file'), label, input), remove);
  element.file = () => input.files[0];

  function show() {
    const file = element.file();
    put(label, h('strong', file?.name ?? 'Choose or drop a job script or a workflow'), h('small', file ? bytes(file.size) : ADVICE));
    remove.hidden = !file;
  }

  // Choosing the same file again, once it has been edited, is no change to a browser: it says cancel.
  for (const type of ['change', 'cancel']) {
    input.addEventListener(type, () => {
      show();
      if (element.file()) onChosen();
    });
  }
  remove.addEventListener('click', () => {
    input.value = '';
    input.focus();
    show();
    announce(element);
  });
  show();
  return element;
}

// inputsPicker returns an element with the method files, which returns a Map from paths to the files beside the request.
export function inputsPicker() {
  const chosen = new Map();
  const listing = h('div');

  function show() {
    const paths = [...chosen.keys()];
    const removeButton = (label, ...gone) => h('button.link', {type: 'button', onclick: () => {
      for (const path of gone) chosen.delete(path);
      show();
    }}, label);
    if (paths.length > MOST_LISTED) put(listing, h('div.chosen', count(paths.length, 'file'), removeButton('Remove all', ...paths)));
    else put(listing, paths.map(path => h('div.chosen', h('span.trim', path), removeButton('Remove', path))));
    announce(element);
  }

  function add({target}) {
    for (const file of target.files) chosen.set(file.webkitRelativePath || file.name, file);
    target.value = '';
    show();
  }

  const adder = (label, attributes) => h('label.drop.small.field', label, h('input', {type: 'file', onchange: add, ...attributes}));
  const element = h('div.field', h('span', 'Input files'),
    h('div.fields', adder('Add files', {multiple: true}), adder('Add a folder', {webkitdirectory: true})), listing);
  element.files = () => chosen;
  return element;
}
