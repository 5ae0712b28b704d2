import { setTimeout as sleep } from 'node:timers/promises';
import { LockUnavailableError } from 'redlatch';
import { EXIT } from '../exit.js';
import { printError, printJson } from '../output.js';
import { connect, type GlobalOptions } from '../redis/connect.js';
import { printLocks } from './lock-table.js';

export interface LsOptions extends GlobalOptions {
  watch?: boolean;
  interval: number;
}

export async function ls(pattern: string | undefined, options: LsOptions): Promise<number> {
  const { locks } = await connect(options);
  const print = options.json ? printJson : printLocks;
  if (!options.watch) {
    print(await locks.list(pattern));
    return EXIT.ok;
  }
  for (;;) {
    try {
      const held = await locks.list(pattern);
      if (!options.json) console.clear();
      print(held);
    } catch (error) {
      if (!(error instanceof LockUnavailableError)) throw error;
      printError(error, options.json);
    }
    await sleep(options.interval);
  }
}
