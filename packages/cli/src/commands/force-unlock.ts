import { EXIT } from '../exit.js';
import { printJson, printLine } from '../output.js';
import { connect, type GlobalOptions } from '../redis/connect.js';
import { printLocks } from './lock-table.js';

export async function forceUnlock(name: string, options: GlobalOptions): Promise<number> {
  const { locks } = await connect(options);
  const before = await locks.inspect(name);
  const unlocked = await locks.forceUnlock(name);
  if (options.json) {
    printJson({ name, unlocked, holders: before.holders });
  } else if (unlocked) {
    printLocks([before]);
    printLine(`Unlocked ${name}. A holder that is still alive works on until its next renewal.`);
  } else {
    printLine(`${name} was not held.`);
  }
  return unlocked ? EXIT.ok : EXIT.negative;
}
