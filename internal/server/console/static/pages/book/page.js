// The booking page: a form, and beside it the quote for what the form says.

import {list} from '../../api.js';
import {h} from '../../dom.js';
import {commaList} from '../../format.js';
import {options} from '../../parts/field.js';
import {form} from '../../parts/form.js';
import {card, heading, padded} from '../../parts/layout.js';
import {toast} from '../../parts/notice.js';
import {failure} from '../../parts/problem.js';
import {bookingFields, fieldOf, parametersOf} from './fields.js';
import {inputsPicker, requestPicker} from './pickers.js';
import {Quote} from './quote.js';
import {makeRequest} from './request.js';

export function bookPage(visit) {
  let leases = [];
  let given = {};
  const request = requestPicker(() => resubmit());
  const inputs = inputsPicker();
  const quote = new Quote(visit, {
    leases: () => given.leases === 'none' ? [] : leases,
    refill: values => {
      fill(values);
      resubmit();
    },
  });

  const element = form({
    fields: bookingFields(request, inputs),
    label: 'Get a quote',
    fieldOf: problem => fieldOf(problem, given),
    submit: values => {
      given = values;
      const chosen = {file: request.file(), inputs: inputs.files(), outputs: commaList(given.outputs), query: parametersOf(given)};
      return quote.ask(() => makeRequest(chosen), problem => problem.place === 'for' || fieldOf(problem, given));
    },
  });
  element.addEventListener('input', () => quote.clear());

  // resubmit does not wait for a quote that is under way, since that is for what the form said before.
  function resubmit() {
    element.querySelector('button.primary').ariaBusy = null;
    element.requestSubmit();
  }

  function fill(values) {
    for (const control of element.elements) {
      if (control.name && Object.hasOwn(values, control.name)) control.value = values[control.name];
    }
  }

  // A lease opens a site that is otherwise closed to the viewer. The address may fill in fields, as in #/book?site=farm.
  async function offerSites() {
    const [sites, own] = await Promise.all([list('/v1/sites'), list('/v1/leases')]);
    leases = own;
    const isLeased = site => leases.some(lease => lease.site === site.name);
    const usable = sites.filter(site => site.bookable || isLeased(site));
    element.elements.site.append(...options(usable.map(site => [site.name, site.bookable ? site.name : `${site.name} (your lease)`])));
    element.elements.leases.closest('div').hidden = !leases.length;
    fill(Object.fromEntries(new URLSearchParams(location.hash.split('?')[1])));
  }

  offerSites().catch(problem => toast(failure(problem)));
  return [heading('Book', 'It is reserved at all of its sites, or at none.'), h('div.split', card(null, null, padded(element)), quote.element)];
}
