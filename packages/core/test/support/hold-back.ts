import type { RedisAdapter, ScriptCall } from 'redlatch';
import { gate } from './async.js';

type Match = RegExp | ((call: ScriptCall) => boolean);

/**
 * Holds back the first `count` scripts that match, on any connection, until the returned function is called. A pattern
 * is tested against a script's keys and arguments.
 */
export function holdBack(adapter: RedisAdapter, matches: Match, count = Infinity): () => void {
  const flowing = gate();
  intercept(adapter, matches, count, (send) => flowing.opened.then(send));
  return flowing.open;
}

/** As `holdBack`, but the scripts run, and their replies wait. */
export function holdBackReplies(adapter: RedisAdapter, matches: Match, count = Infinity): () => void {
  const flowing = gate();
  intercept(adapter, matches, count, (send) => send().finally(() => flowing.opened));
  return flowing.open;
}

function intercept(
  adapter: RedisAdapter,
  matches: Match,
  count: number,
  delay: <T>(send: () => Promise<T>) => Promise<T>,
): void {
  const { run, openConfirmer } = adapter;
  const isMatch = (call: ScriptCall) =>
    typeof matches === 'function' ? matches(call) : matches.test([...call.keys, ...call.args].join(' '));
  const pass = <T>(call: ScriptCall, send: () => Promise<T>) =>
    isMatch(call) && count-- > 0 ? delay(send) : send();
  adapter.run = (call) => pass(call, () => run(call));
  adapter.openConfirmer = () => {
    const confirmer = openConfirmer();
    return { ...confirmer, run: (call, ...rest) => pass(call, () => confirmer.run(call, ...rest)) };
  };
}
