// Numbers, sizes and names as text, in the viewer's language.

export const number = new Intl.NumberFormat(undefined, {maximumFractionDigits: 2}).format;
export const percent = new Intl.NumberFormat(undefined, {style: 'percent'}).format;

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

export function bytes(n) {
  const units = ['bytes', 'kB', 'MB', 'GB', 'TB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(n || 1) / 3));
  return `${number(n / 1000 ** power)} ${units[power]}`;
}

// resourceName turns a name such as "gpus:a100" into "a100 GPUs".
export const resourceName = name => name.replace(/^gpus(?::(.+))?$/, (_, type) => type ? `${type} GPUs` : 'GPUs');

export const quantity = (name, n) => name === 'memory' ? `${number(n / 2 ** 30)} GiB` : number(n);

function amount(name, n) {
  if (name === 'memory') return quantity(name, n);
  const noun = resourceName(name);
  return `${number(n)} ${n === 1 ? noun.replace(/(core|node|GPU)s$/, '$1') : noun}`;
}

// amounts words resources, as in "4 cores, 1 GPU, 8 GiB".
export const amounts = all => Object.entries(all ?? {}).map(([name, n]) => amount(name, n)).join(', ');

// some lists the first of many names.
export function some(names, most = 20) {
  const first = names.slice(0, most).join(', ');
  return names.length > most ? `${first} and ${number(names.length - most)} more` : first;
}

// commaList reads what a viewer has typed with commas in between.
export const commaList = text => text?.split(',').map(item => item.trim()).filter(Boolean);

// nameOf calls an agreement that has no name by the end of its id, since ids start alike.
export const nameOf = ({name, id, agreement}) => name || `Agreement ${(id ?? agreement).slice(-8)}`;
