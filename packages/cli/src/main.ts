#!/usr/bin/env node
import { CommanderError } from 'commander';
import { CliError, EXIT, exitCodeOf } from './exit.js';
import { printError } from './output.js';
import { createProgram } from './program.js';

async function main(argv: string[]): Promise<void> {
  const program = createProgram(argv);
  try {
    await program.parseAsync(argv, { from: 'user' });
  } catch (thrown) {
    let error = thrown;
    if (thrown instanceof CommanderError) {
      if (thrown.exitCode === 0) return;
      const message = thrown.code === 'commander.help' ? 'Name a command.' : thrown.message;
      error = new CliError('USAGE', message.replace(/^error: /, '').replace('\n(Did', ' (Did'));
    }
    printError(error, program.opts<{ json?: boolean }>().json);
    process.exitCode = exitCodeOf(error);
  }
}

// A reader that has seen enough, such as `head`, closes the pipe.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  process.exit(error.code === 'EPIPE' ? process.exitCode : EXIT.internal);
});

// Exits once the output is written, without waiting for connections to servers that may be silent.
void main(process.argv.slice(2)).then(() => {
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
});
