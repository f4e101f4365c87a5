// The one way to perform an action. Whatever changes something goes through perform, so that one click is one act.

import {h} from '../dom.js';
import {toast} from './notice.js';
import {failure} from './problem.js';

const DOUBLE_CLICK_TIME = 600;
const DOUBLE_CLICK_PIXELS = 12;

let lastClick = null;
let actingClick = null; // the last one that performed an action

function repeats(click, first) {
  const distance = Math.hypot(click.clientX - first.clientX, click.clientY - first.clientY);
  return click.timeStamp - first.timeStamp < DOUBLE_CLICK_TIME && distance < DOUBLE_CLICK_PIXELS;
}

// By the second half of a double click, the next row or a dialog may lie under the pointer. So it reaches nothing.
addEventListener('click', event => {
  const byPointer = event.detail > 0;
  lastClick = byPointer ? event : null;
  if (!byPointer || !actingClick || !repeats(event, actingClick)) return;
  event.preventDefault();
  event.stopPropagation();
}, {capture: true});

// Likewise, Enter acts once however long it is held.
addEventListener('keydown', event => {
  if (event.key === 'Enter' && event.repeat) event.preventDefault();
}, {capture: true});

// perform runs work unless the control's last is still under way. It leaves the control enabled, so that it keeps the focus.
export async function perform(control, work, onFailure) {
  actingClick = lastClick;
  if (control.ariaBusy) return;
  control.ariaBusy = true;
  try {
    await work();
  } catch (problem) {
    onFailure(problem);
  }
  control.ariaBusy = null;
}

// action is a button that does its work at once. What cannot be undone takes a confirmedAction, from dialog.js.
export const action = (label, work, attributes) => h('button', {
  type: 'button',
  ...attributes,
  onclick: ({currentTarget: button}) => {
    button.focus({preventScroll: true}); // not every browser does so, and a dialog gives the focus back to it
    perform(button, work, problem => toast(failure(problem)));
  },
}, label);
