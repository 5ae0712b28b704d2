#!/usr/bin/env node
import { CommanderError } from 'commander';
import { CliError, EXIT, exitCodeOf } from './exit.js';
import { printError } from './output.js';
import { createProgram } from './program.js';

function usageProblem({ code, message }: CommanderError): string {
  if (code === 'commander.help') return 'Name a command.';
  // The value of an unknown option, such as --password=..., is not for the log.
  return message
    .replace(/^error: /, '')
    .replace(/^(unknown option '(?:--[^=']*(?==)|-\w)).*'/s, "$1'")
    .replace('\n(Did', ' (Did');
}

async function main(argv: string[]): Promise<void> {
  const program = createProgram(argv);
  try {
    await program.parseAsync(argv, { from: 'user' });
  } catch (thrown) {
    if (thrown instanceof CommanderError && thrown.exitCode === 0) return;
    const error = thrown instanceof CommanderError ? new CliError('USAGE', usageProblem(thrown)) : thrown;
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
