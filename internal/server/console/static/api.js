// Calls to the service.

import {actFor, forget, leave, session} from './session.js';

// Problem is a refusal, with the fields of the service's problem details.
export class Problem extends Error {
  constructor(details) {
    super(details.detail);
    Object.assign(this, details);
  }
}

const sessionEnded = () => new Problem({detail: 'Your session has ended. It has expired, or the token behind it was revoked. Sign in again.'});

function withQuery(url, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== '' && value !== false);
  return given.length ? `${url}?${new URLSearchParams(given)}` : url;
}

export async function send(method, url, {query, json, body, accept = 'application/json', key, token, signal} = {}) {
  const headers = {'Accept': accept, 'Parley-CSRF': session.csrf};
  if (session.group) headers['Parley-Group'] = session.group;
  if (key) headers['Idempotency-Key'] = key;
  if (token) headers['Authorization'] = `Bearer ${token}`;
  const request = {method, headers, signal, cache: 'no-store', body: json ? JSON.stringify(json) : body};
  const response = await fetch(withQuery(url, query), request).catch(error => {
    throw signal?.aborted ? error : new Problem({detail: 'The service does not answer. Check your connection, and that it is running.'});
  });
  if (response.ok) return response;
  if (response.status === 401 && session.caller) leave(sessionEnded());
  const unexplained = {status: response.status, detail: `The service answered with status ${response.status}.`};
  throw new Problem(await response.json().catch(() => unexplained));
}

export const call = async (method, url, options) => (await send(method, url, options)).json();
export const get = (url, query) => call('GET', url, {query});
export const text = async (url, accept = 'text/plain, application/json') => (await send('GET', url, {accept})).text();

// find is get for something that may be gone, and then returns null.
export const find = url => get(url).catch(problem => {
  if (problem.status !== 404) throw problem;
  return null;
});

// list returns the items of a list's pages, until it has enough. The array's property more says whether pages are left.
export async function list(url, query, enough = Infinity) {
  let page = await get(url, query);
  let items = page.items;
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
  if (/[^!-~]/.test(token)) throw new Problem({place: 'token', detail: 'A token has no spaces and only plain letters. Copy it again.'});
  actFor('');
  const {csrf} = await call('POST', '/v1/session', {token});
  session.csrf = csrf;
}

// signOut ends the session even if the service cannot be reached, since the cookie is no good without the CSRF token.
export async function signOut() {
  await call('DELETE', '/v1/session').catch(() => {});
  leave();
}

// resume learns who is signed in, if anybody.
export async function resume() {
  if (session.caller || !session.csrf) return;
  try {
    const {caller, currency} = await get('/v1/session');
    Object.assign(session, {caller, currency});
  } catch (problem) {
    if (problem.status === 401) {
      forget();
      throw sessionEnded();
    }
    if (problem.status === 403 && session.group) { // the viewer has left that group
      actFor('');
      await resume();
    } else if (problem.status === 403) {
      await call('DELETE', '/v1/session').catch(() => {});
      forget();
    }
    throw problem;
  }
}
