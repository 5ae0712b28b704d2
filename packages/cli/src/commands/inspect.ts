import { EXIT } from '../exit.js';
import { printJson } from '../output.js';
import { connect, type GlobalOptions } from '../redis/connect.js';
import { printLock } from './lock-table.js';

export async function inspect(name: string, options: GlobalOptions): Promise<number> {
  const { locks } = await connect(options);
  (options.json ? printJson : printLock)(await locks.inspect(name));
  return EXIT.ok;
}
