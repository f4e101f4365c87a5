// What a standby adds to an agreement: its promise, its runs and the trigger.

import {call, get, list} from '../api.js';
import {h, path} from '../dom.js';
import {SECOND, between, exactly, length, localTimes, number, percent, period} from '../format.js';
import {action, ask, field, select, tell} from '../parts/form.js';
import {badge, facts, padded} from '../parts/layout.js';
import {empty, notice, toast} from '../parts/notice.js';
import {output} from '../parts/output.js';
import {table} from '../parts/table.js';

export const standbyFigures = s => ['Runs', number(s.runs), `${number(s.met)} met, ${number(s.missed)} missed`];

function parameterField(p) {
  const options = p.type === 'boolean' ? ['false', 'true'] : p.choices, numeric = p.type === 'integer' || p.type === 'number';
  if (options) return select(p.name, p.name, options, String(p.default));
  return field(p.name, p.name, {
    hint: p.description, value: p.default, required: p.default === undefined, ...numeric && {type: 'number', min: p.min, max: p.max, step: p.type === 'number' && 'any'},
  });
}

export const triggerButton = (visit, a) => action('Trigger a run', async () => {
  // An agreement outlives its application, whose parameters are then typed by name.
  const application = await get(path`/v1/applications/${a.standby.application}`).catch(problem => { if (problem.status !== 404) throw problem; });
  const fields = application ? (application.parameters ?? []).map(parameterField) : field('Parameters', 'typed', {hint: 'As name=value, with spaces between them.'});
  ask(`Run ${a.standby.application}`, fields, 'Trigger', async (given, key) => {
    const parameters = application ? given : Object.fromEntries((given.typed?.split(/\s+/) ?? []).map(pair => pair.split(/=(.*)/)));
    const run = await call('POST', path`/v1/agreements/${a.id}/runs`, {json: {parameters}, key});
    if (run.outside) toast(notice('wary', `Run ${run.number} is not covered: ${localTimes(run.outside)}`));
    visit.refresh();
  });
}, {class: 'primary'});

export function runsPanel(visit, current) {
  const url = path`/v1/agreements/${current().id}/runs`;
  const showOutput = run => tell(`Run ${run.number}`, output(visit, `${url}/${run.number}/output`));
  return visit.region(async () => [current().standby, await list(url)], ([s, runs]) => [
    padded(facts(['Promise', s.within ? `A run of ${s.application} ends within ${length(s.within * SECOND)} of its trigger` : `Runs of ${s.application}, with no bound on their time`],
      ['Window', period(s.from, s.until)],
      ...s.provisions.map((p, i) => [i ? `As a ${s.redundancy}` : 'Runs as',
        `${p.configuration} at ${p.site}, quality ${p.quality}, on ${p.share ? `a share of ${p.share}%` : 'whole cores'}; confidence ${percent(p.confidence)}`]))),
    table(runs.toReversed(), {
      'Run': run => [`Run ${run.number}`, h('small', localTimes(run.cause ?? run.outside))], 'State': run => badge(run.phase), 'Triggered': run => exactly(run.triggered),
      'Took': run => run.ended ? between(run.triggered, run.ended) : '–', 'Verdict': run => run.verdict && badge(run.verdict),
      '_Actions': run => [run.began && action('Output', () => showOutput(run)), !run.ended && action('Stop', () => call('DELETE', `${url}/${run.number}`).then(visit.refresh))],
    }, empty('No runs yet', 'Trigger one at any time in the window.')),
  ]);
}
