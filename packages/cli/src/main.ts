#!/usr/bin/env node
import { execute } from './execute.js';
import { EXIT } from './exit.js';

// A reader that has seen enough, such as `head`, closes the pipe.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  process.exit(error.code === 'EPIPE' ? process.exitCode : EXIT.internal);
});

// Exits once the output is written, without waiting for connections to servers that may be silent.
void execute(process.argv.slice(2)).then((code) => {
  process.exitCode = code;
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
});
