// The keys and gestures that move a viewport.

const DRAG_PIXELS = 5; // a press that moves less is a click

function steerByKeys(viewport, element) {
  const moves = {
    'ArrowLeft': () => viewport.pan(-0.2),
    'ArrowRight': () => viewport.pan(0.2),
    '+': () => viewport.zoom(0.5),
    '=': () => viewport.zoom(0.5),
    '-': () => viewport.zoom(2),
  };
  element.addEventListener('keydown', event => {
    if (!moves[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    moves[event.key]();
  });
}

function steerByWheel(viewport, element, plot) {
  element.addEventListener('wheel', event => {
    const {left, width} = plot();
    const turn = Math.max(-50, Math.min(50, event.deltaY));
    if (event.ctrlKey || event.metaKey) viewport.zoom(Math.exp(turn / 150), (event.clientX - left) / width);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) viewport.pan(event.deltaX / width);
    else return;
    event.preventDefault();
  }, {passive: false});
}

// One pointer drags, and two pinch.
function steerByPointers(viewport, element, plot) {
  const pressed = new Map(); // where each pointer last was
  element.addEventListener('pointerdown', event => pressed.set(event.pointerId, event.clientX));
  for (const type of ['pointerup', 'pointercancel', 'pointerleave']) element.addEventListener(type, event => pressed.delete(event.pointerId));
  element.addEventListener('dragstart', event => event.preventDefault());
  element.addEventListener('pointermove', ({pointerId, clientX}) => {
    const was = pressed.get(pointerId);
    if (was === undefined) return;
    if (Math.abs(clientX - was) < DRAG_PIXELS && !element.hasPointerCapture(pointerId)) return;
    element.setPointerCapture(pointerId);
    pressed.set(pointerId, clientX);
    const {left, width} = plot();
    const [, other] = [...pressed].find(([id]) => id !== pointerId) ?? [];
    const apart = x => Math.max(20, Math.abs(x - other));
    if (other === undefined) viewport.pan((was - clientX) / width);
    else viewport.zoom(apart(was) / apart(clientX), (other - left) / width);
  });
}

// steer lets the viewer move a viewport from an element, and returns that element. The plot is where the element's .axis is.
export function steer(viewport, element) {
  const plot = () => element.querySelector('.axis').getBoundingClientRect();
  steerByKeys(viewport, element);
  steerByWheel(viewport, element, plot);
  steerByPointers(viewport, element, plot);
  return element;
}
