// Calls to the service. The session's cookie is out of scripts' reach; its CSRF token is kept here, for this origin alone.

export const session = {
  caller: null,
  group: sessionStorage.getItem('group') ?? '',
  get admin() { return this.caller.role === 'admin'; },
  get name() { return this.caller.group ?? this.caller.subject; },
};

// Problem is a refusal, with the fields of the service's problem details.
export class Problem extends Error {
  constructor(details) {
    super(details.detail);
    Object.assign(this, details);
  }
}

function withQuery(url, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== '' && value !== false);
  return given.length ? `${url}?${new URLSearchParams(given)}` : url;
}

export async function send(method, url, {query, json, body, accept = 'application/json', key, token, signal} = {}) {
  const headers = {'Accept': accept, 'Parley-CSRF': localStorage.getItem('csrf') ?? ''};
  if (session.group) headers['Parley-Group'] = session.group;
  if (key) headers['Idempotency-Key'] = key;
  if (token) headers['Authorization'] = `Bearer ${token}`;
  const response = await fetch(withQuery(url, query), {method, headers, signal, cache: 'no-store', body: json ? JSON.stringify(json) : body}).catch(error => {
    throw signal?.aborted ? error : new Problem({detail: 'The service does not answer. Check your connection, and that it is running.'});
  });
  if (response.ok) return response;
  const problem = new Problem(await response.json().catch(() => ({status: response.status, detail: `The service answered with status ${response.status}.`})));
  if (response.status === 401 && session.caller) leave(problem);
  throw problem;
}

export const call = async (method, url, options) => (await send(method, url, options)).json();
export const get = (url, query) => call('GET', url, {query});
export const text = async (url, accept = 'text/plain, application/json') => (await send('GET', url, {accept})).text();

// list returns the items of a list's pages, until it has at least so many.
export async function list(url, query, enough = Infinity) {
  let page = await get(url, query), items = page.items;
  while (page.next && items.length < enough) {
    page = await get(page.next);
    items = items.concat(page.items);
  }
  return Object.assign(items, {more: page.next !== null});
}

// newKey returns an idempotency key. randomUUID is missing without TLS.
export const newKey = () => crypto.getRandomValues(new BigUint64Array(2)).join('-');

// signIn takes a token, a link's secret or, for the browser's certificate, nothing.
export async function signIn(token) {
  if (/[^!-~]/.test(token)) throw new Problem({detail: 'A token has no spaces and only plain letters: copy it again.'});
  actFor('');
  localStorage.setItem('csrf', (await call('POST', '/v1/session', {token})).csrf);
}

export async function signOut() {
  await call('DELETE', '/v1/session');
  leave();
}

export function actFor(group) {
  sessionStorage.setItem('group', session.group = group);
  session.caller = null;
}

// resume learns who is signed in, if anybody.
export async function resume() {
  if (session.caller || !localStorage.getItem('csrf')) return;
  try {
    session.caller = await get('/v1/whoami');
  } catch (problem) {
    if (problem.status === 401 || problem.status === 403) forget();
    throw problem;
  }
}

function forget() {
  localStorage.removeItem('csrf');
  actFor('');
}

function leave(problem) {
  forget();
  dispatchEvent(new CustomEvent('signedout', {detail: problem}));
}
