import {signIn} from '../api.js';
import {h} from '../dom.js';
import {brand} from '../frame.js';
import {field, form} from '../parts/form.js';
import {failure} from '../parts/notice.js';

export function signInPage(problem, onSignedIn) {
  const secure = location.protocol === 'https:', reason = problem && failure(problem);
  const submit = async ({token = ''}) => {
    reason?.remove();
    await signIn(token).catch(refusal => {
      // The service's advice is about headers.
      if (refusal.message.includes('Authorization')) refusal.message = 'The service does not know that token. Check that you copied all of it.';
      throw refusal;
    });
    onSignedIn();
  };
  return h('main.gate', h('div.card', h('div.padded.stack', brand, h('h1', 'Sign in'), reason,
    form(field('Token', 'token', {type: 'password', required: !secure, hint: secure && 'Leave it empty to use your browser’s certificate.'}), 'Sign in', submit),
    h('p.muted', 'Or run ', h('code', 'parley console'), ' for a link that signs you in.'))));
}
