import {signIn} from '../api.js';
import {h} from '../dom.js';
import {brand} from '../frame.js';
import {field} from '../parts/field.js';
import {form} from '../parts/form.js';
import {failure} from '../parts/problem.js';

export function signInPage(problem, onSignedIn) {
  const secure = location.protocol === 'https:';
  const reason = problem && failure(problem);
  const tokenForm = form({
    fields: field('Token', 'token', {type: 'password', required: !secure, hint: secure && 'Leave it empty to use your browser’s certificate.'}),
    label: 'Sign in',
    fieldOf: ({status}) => status === 401 ? 'token' : undefined,
    submit: async ({token = ''}) => {
      reason?.remove();
      await signIn(token);
      onSignedIn();
    },
  });
  const advice = h('p.muted', 'Or run ', h('code', 'parley console'), ' for a link that signs you in.');
  return h('main.gate', h('div.card', h('div.padded.stack', brand, h('h1', 'Sign in'), reason, tokenForm, advice)));
}
