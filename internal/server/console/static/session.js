// Who is signed in. The session's cookie is out of scripts' reach. Its CSRF token is kept
// here, where only this origin can read it, and no request counts without that.

export const session = {
  caller: null,
  currency: '',
  group: sessionStorage.getItem('group') ?? '',
  get admin() { return this.caller.role === 'admin'; },
  get name() { return this.caller.group ?? this.caller.subject; },
  get csrf() { return localStorage.getItem('csrf') ?? ''; },
  set csrf(token) { localStorage.setItem('csrf', token); },
};

// mayRead reports whether the viewer can open a client's agreements.
export const mayRead = client => session.admin || client === session.name;

// actFor takes a group, or '' for the viewer themselves.
export function actFor(group) {
  session.group = group;
  session.caller = null;
  sessionStorage.setItem('group', group);
}

export function forget() {
  localStorage.removeItem('csrf');
  actFor('');
}

// leave shows the sign-in page, with the reason if there is one.
export function leave(reason) {
  forget();
  dispatchEvent(new CustomEvent('signedout', {detail: reason}));
}
