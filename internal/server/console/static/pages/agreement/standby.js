// What a standby adds to an agreement: its promise, its runs and the trigger.

import {call, find, list} from '../../api.js';
import {h, path} from '../../dom.js';
import {percent} from '../../format.js';
import {action} from '../../parts/action.js';
import {ask, confirmedAction, tell} from '../../parts/dialog.js';
import {field, select} from '../../parts/field.js';
import {facts, padded} from '../../parts/layout.js';
import {empty, notice, toast} from '../../parts/notice.js';
import {badge} from '../../parts/outcome.js';
import {output} from '../../parts/output.js';
import {table} from '../../parts/table.js';
import {SECOND, between, exactly, length, localTimes, period} from '../../time.js';

function parameterField(p) {
  const options = p.type === 'boolean' ? ['false', 'true'] : p.choices;
  if (options) return select(p.name, p.name, options, String(p.default));
  const isNumber = p.type === 'integer' || p.type === 'number';
  return field(p.name, p.name, {
    hint: p.description,
    value: p.default,
    required: p.default === undefined,
    ...isNumber && {type: 'number', read: Number, min: p.min, max: p.max, step: p.type === 'number' && 'any'},
  });
}

const parsePairs = (text = '') => Object.fromEntries(text.split(/\s+/).filter(Boolean).map(pair => pair.split(/=(.*)/)));

export async function trigger(visit, a) {
  // An agreement outlives its application, whose parameters are then typed by name.
  const application = await find(path`/v1/applications/${a.standby.application}`);
  const byName = () => field('Parameters', 'typed', {hint: 'As name=value, with spaces between them.'});
  ask(`Run ${a.standby.application}`, {
    fields: application ? (application.parameters ?? []).map(parameterField) : byName(),
    label: 'Trigger',
    submit: async (given, key) => {
      const parameters = application ? given : parsePairs(given.typed);
      const run = await call('POST', path`/v1/agreements/${a.id}/runs`, {json: {parameters}, key});
      if (run.outside) toast(notice('wary', `Run ${run.number} is not covered: ${localTimes(run.outside)}`));
      visit.refresh();
    },
  });
}

function promiseFacts(s) {
  const promise = s.within
    ? `A run of ${s.application} ends within ${length(s.within * SECOND)} of its trigger`
    : `Runs of ${s.application}, with no bound on their time`;
  const provision = p =>
    `${p.configuration} at ${p.site}, quality ${p.quality}, on ${p.share ? `a share of ${p.share}%` : 'whole cores'}; confidence ${percent(p.confidence)}`;
  return facts(['Promise', promise], ['Window', period(s.from, s.until)],
    ...s.provisions.map((p, i) => [i ? `As a ${s.redundancy}` : 'Runs as', provision(p)]));
}

export function runsPanel(visit, current) {
  const url = path`/v1/agreements/${current().a.id}/runs`;
  const showOutput = run => tell(`Run ${run.number}`, output(visit, `${url}/${run.number}/output`, () => !run.ended));
  const stopButton = run => confirmedAction('Stop', {
    question: `Stop run ${run.number}?`,
    effect: 'Its program is ended, and cannot go on later.',
    yes: 'Yes, stop it',
    work: () => call('DELETE', `${url}/${run.number}`).finally(visit.refresh),
  });
  return visit.region(async () => [current().a.standby, await list(url)], ([standby, runs]) => [
    padded(promiseFacts(standby)),
    table(runs.toReversed(), {
      Run: run => [`Run ${run.number}`, h('small', localTimes(run.cause ?? run.outside))],
      State: run => badge(run.phase === 'succeeded' ? 'done' : run.phase),
      Triggered: run => exactly(run.triggered),
      Took: run => run.ended ? between(run.triggered, run.ended) : '–',
      Verdict: run => run.verdict && badge(run.verdict),
      _Actions: run => [run.began && action('Output', () => showOutput(run)), !run.ended && stopButton(run)],
    }, empty('No runs yet', 'Trigger one at any time in the window.')),
  ]);
}
