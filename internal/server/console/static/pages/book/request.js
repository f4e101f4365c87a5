// Makes a request of what the viewer has chosen, and uploads its inputs.
//
// A request is {body, query, uploads}. Its body is read once, so what is booked is what
// was quoted, even if the file is saved again meanwhile.

import {Problem, call, get} from '../../api.js';
import {bytes} from '../../format.js';
import {problemAt} from '../../parts/field.js';
import {zone} from '../../time.js';

// A browser can only checksum a file that it holds in memory.
const LARGEST_INPUT = 1e9;
const LARGEST_SCRIPT = 1 << 20;

const isScript = text => /^\s*#!/.test(text) || /^#(SBATCH|PBS)\s/m.test(text);
const isProgram = content => /^(#!|\x7fELF)/.test(String.fromCharCode(...content.subarray(0, 4)));

async function read(file) {
  try {
    return new Uint8Array(await file.arrayBuffer());
  } catch {
    throw new Problem({detail: `${file.name} has changed or gone since you chose it. Choose it again.`});
  }
}

function base64(content) {
  let text = '';
  for (let at = 0; at < content.length; at += 8192) text += String.fromCharCode(...content.subarray(at, at + 8192));
  return btoa(text);
}

const checksums = new WeakMap();

// describe returns a file as the service takes it. One that the request names may be a task's script, so its content goes along.
async function describe(path, file, requestText) {
  if (file.size > LARGEST_INPUT) throw new Problem({detail: `${path} is larger than ${bytes(LARGEST_INPUT)}. Book it with the command line.`});
  if (!crypto.subtle) throw new Problem({detail: 'A browser uploads inputs only over HTTPS. Book it with the command line.'});
  if (!checksums.has(file)) {
    const content = await read(file);
    const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', content));
    const sha256 = [...digest].map(byte => byte.toString(16).padStart(2, '0')).join('');
    checksums.set(file, {sha256, executable: isProgram(content)});
  }
  const named = file.size <= LARGEST_SCRIPT && requestText.includes(path);
  return {path, bytes: file.size, ...checksums.get(file), ...named && {content: base64(await read(file))}};
}

// convert has the service make one offer of a document and the files beside it.
async function convert({name, document, text, inputs, query}) {
  const files = [];
  for (const [path, file] of inputs) files.push(await describe(path, file, text));
  const {offer, uploads} = await call('POST', '/v1/conversions', {query, json: {name, document: base64(document), files, zone}});
  const needed = new Set(uploads);
  return {body: offer, uploads: files.filter(({path}) => needed.has(path)).map(({path, sha256}) => ({path, sha256, file: inputs.get(path)}))};
}

// makeRequest takes the chosen file, the inputs by path, the paths of a script's outputs, and the parameters.
export async function makeRequest({file, inputs, outputs, query}) {
  if (!file && !query.for) throw problemAt('for', 'Choose a file, or say how long a block you want.');
  const document = file && await read(file);
  const text = new TextDecoder().decode(document);
  if (outputs && !isScript(text)) throw problemAt('outputs', 'This is for a job script. A workflow lists the outputs of each task itself.');
  if (!file && inputs.size) throw new Problem({detail: 'Choose the job script or the workflow that reads the input files.'});
  if (!isScript(text) && !inputs.size) return {body: document, query, uploads: [], inOwnXML: text.trimStart().startsWith('<')};
  if (!isScript(text) || (!inputs.size && !outputs)) return convert({name: file.name, document, text, inputs, query});

  // A script cannot name its own inputs and outputs, so it becomes the one task of a request that does.
  const wrapper = JSON.stringify({name: file.name, tasks: [{script: file.name, inputs: [...inputs.keys()], outputs}]});
  const beside = new Map([...inputs, [file.name, file]]);
  return convert({name: 'request.json', document: new TextEncoder().encode(wrapper), text: file.name, inputs: beside, query});
}

// upload sends what the service lacks of a request's inputs. onFile hears of each file before it is sent.
export async function upload(request, onFile) {
  for (const {path, sha256, file} of request.uploads) {
    const url = `/v1/uploads/${sha256}`;
    const {received, complete} = await get(url);
    if (complete) continue;
    onFile(path, file.size);
    await call('PUT', url, {query: {offset: received}, body: file.slice(received)});
  }
}
