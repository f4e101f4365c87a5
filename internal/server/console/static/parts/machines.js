// Machines, as the registry and teams describe them.

import {call, list} from '../api.js';
import {number} from '../format.js';
import {session} from '../session.js';
import {countField, field} from './field.js';

const UNITS = {nodes: 'nodes', cpus: 'CPUs', ghz: 'GHz', memory_mb: 'MB', disks: 'disks', disk_gb: 'GB of disk'};

export const machineFields = () => [
  countField('CPUs', 'cpus'),
  countField('GHz', 'ghz', {min: 0, step: 'any'}),
  countField('Memory (MB)', 'memory_mb'),
  field('Software', 'software'),
];

// bounds words an amount, which is a number or {min, max}.
export function bounds(amount) {
  if (typeof amount === 'number') return number(amount);
  return amount.max == null ? `${number(amount.min)}+` : `${number(amount.min ?? 0)}–${number(amount.max)}`;
}

export function describeMachine(resource = {}) {
  const unitOf = key => resource[key] === 1 ? UNITS[key].replace(/s$/, '') : UNITS[key];
  const parts = Object.keys(UNITS).filter(key => resource[key]).map(key => `${bounds(resource[key])} ${unitOf(key)}`);
  return [...parts, ...resource.software ?? []].join(', ').replace(/^(\S+ nodes), /, '$1, each with ');
}

// register gives the viewer a role in the registry. That replaces what they said of themselves before, which is therefore sent again.
export async function register(role) {
  const agents = await list('/v1/registry/agents');
  const {roles = [], location, preferences} = agents.find(agent => agent.name === session.name) ?? {};
  if (!roles.includes(role)) await call('POST', '/v1/registry/agents', {json: {roles: [...roles, role], location, preferences}});
}
