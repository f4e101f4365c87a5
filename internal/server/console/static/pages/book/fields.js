// The fields of the booking form, and the parameters that they stand for.

import {h} from '../../dom.js';
import {checkbox, countField, disclosure, field, lengthField, memoryField, moneyField, row, select, timeField} from '../../parts/field.js';
import {zone} from '../../time.js';

function seriesFields() {
  const every = select('Repeat', 'every', [['', 'Never'], ['day', 'Every day'], ['weekday', 'Every weekday'], ['week', 'Every week']]);
  const details = h('div.stack', {hidden: true},
    row(
      field('At', 'at', {type: 'time', required: true, hint: zone}),
      lengthField('Done within', 'within', {placeholder: '1 hour'})),
    countField('Number of dates', 'count', {hint: 'With no number and no deadline, it goes on until you cancel it.'}),
    checkbox('Leave out dates that do not fit', 'skip'));
  every.addEventListener('change', event => { details.hidden = !event.target.value; });
  return [every, details];
}

const LEASES = [['', 'Use them if it helps'], ['only', 'Book only in them'], ['none', 'Leave them free']];

export const bookingFields = (requestPicker, inputsPicker) => [
  requestPicker,
  disclosure('Inputs and outputs',
    inputsPicker,
    field('Outputs of a job script', 'outputs', {placeholder: 'result.csv, plots', hint: 'The files and folders that you want to download.'})),
  field('Name', 'name'),
  row(countField('Size', 'size'), select('In', 'unit', ['cores', 'nodes']), lengthField('Length', 'for', {placeholder: '2 hours'})),
  row(field('GPUs', 'gpus', {placeholder: '2, or a100:2'}), memoryField('Memory', 'memory', {placeholder: '8 GiB'})),
  h('small', 'With a file, these replace the size and length of every task.'),
  timeField('Not before', 'not_before'),
  timeField('Deadline', 'by'),
  row(select('Site', 'site', [['', 'Any']]), moneyField('Budget', 'budget')),
  h('div', {hidden: true}, select('Your leases', 'leases', LEASES)),
  seriesFields(),
  disclosure('More',
    row(lengthField('Default runtime', 'default_runtime', {placeholder: '10 min'}), select('Effort', 'effort', [['', 'default'], 'fast', 'best'])),
    checkbox('It may be moved earlier, or to another site', 'flexible'),
    checkbox('Run the commands of an imported file', 'execute')),
];

export const parametersOf = ({size, unit, outputs, ...rest}) => ({...rest, [unit]: size, zone: rest.every && zone});

// fieldOf returns the field that a refusal is about, given what was filled in.
export function fieldOf({place, code, line, missing}, given) {
  if (missing?.parameter) return missing.parameter;
  if (line) return undefined; // the place is in the file
  if (place === 'cores' || place === 'nodes') return 'size';
  if ((code === 'bad-window' || place === 'not_before or deadline') && given.by) return 'by';
  return place in given ? place : undefined;
}
