import type { ScriptCall } from '../adapter.js';

/** The arguments of EVAL or EVALSHA with the key prefix applied, after the words in `head`. */
export function scriptArguments(head: string[], call: ScriptCall, keyPrefix: string): string[] {
  const keys = keyPrefix === '' ? call.keys : call.keys.map((key) => keyPrefix + key);
  return head.concat(call.script, String(keys.length), keys, call.args);
}
