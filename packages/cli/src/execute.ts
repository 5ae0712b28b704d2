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

/** Runs one command line, and resolves to its exit code. It leaves its connections open. */
export async function execute(argv: string[]): Promise<number> {
  let exitCode: number = EXIT.ok;
  const program = createProgram(argv, (code) => (exitCode = code));
  try {
    await program.parseAsync(argv, { from: 'user' });
    return exitCode;
  } catch (thrown) {
    if (thrown instanceof CommanderError && thrown.exitCode === 0) return EXIT.ok;
    const error = thrown instanceof CommanderError ? new CliError('USAGE', usageProblem(thrown)) : thrown;
    printError(error, program.opts<{ json?: boolean }>().json);
    return exitCodeOf(error);
  }
}
