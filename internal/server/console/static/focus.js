// Keeps the keyboard's place while a page is drawn again.

const FOCUSABLE = 'a, button, input, select, summary, [tabindex]';

// identity tells a control from the same control of another row, which has another data-row.
function identity(element) {
  const row = element.closest('[data-row]')?.dataset.row ?? '';
  return `${row} ${element.dataset.key ?? element.getAttribute('href') ?? element.name ?? ''} ${element.dataset.key ? '' : element.textContent}`;
}

function ancestorsOf(element) {
  return element.parentElement ? [element.parentElement, ...ancestorsOf(element.parentElement)] : [];
}

// headingNear returns the heading of the section that an element is in, or else the first one within it.
function headingNear(element) {
  const heading = element.closest('section, dialog')?.querySelector('h2') ?? element.querySelector('h1, h2') ?? element;
  if (!heading.hasAttribute('tabindex')) heading.tabIndex = -1;
  return heading;
}

// bookmark returns a function that gives the focus back to the control that has it now, or to the control
// that has replaced it. If that control has gone, the focus goes to the nearest heading.
export function bookmark() {
  const focused = document.activeElement;
  if (focused === document.body) return () => {};
  const ancestors = ancestorsOf(focused);
  const wanted = identity(focused);
  return () => {
    const scope = ancestors.find(ancestor => ancestor.isConnected);
    const heir = focused.isConnected ? focused : [...scope.querySelectorAll(FOCUSABLE)].find(element => identity(element) === wanted);
    (heir ?? headingNear(scope)).focus({preventScroll: true});
    if (focused.selectionStart != null) heir?.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  };
}
