import type { RedisAdapter, ScriptCall } from 'redlatch';
import { gate } from './async.js';

/**
 * Holds back the first `count` scripts that match, on any connection, until the returned function is called. A pattern
 * is tested against a script's keys and arguments.
 */
export function holdBack(
  adapter: RedisAdapter,
  matches: RegExp | ((call: ScriptCall) => boolean),
  count = Infinity,
): () => void {
  const flowing = gate();
  const { run, openConfirmer } = adapter;
  const isMatch = (call: ScriptCall) =>
    typeof matches === 'function' ? matches(call) : matches.test([...call.keys, ...call.args].join(' '));
  const pass = <T>(call: ScriptCall, send: () => Promise<T>) =>
    isMatch(call) && count-- > 0 ? flowing.opened.then(send) : send();
  adapter.run = (call) => pass(call, () => run(call));
  adapter.openConfirmer = () => {
    const confirmer = openConfirmer();
    return { ...confirmer, run: (call, ...rest) => pass(call, () => confirmer.run(call, ...rest)) };
  };
  return flowing.open;
}
