import { LockError } from 'redlatch';

/** The numbers from 64 up follow sysexits.h and the shell, which keeps them apart from most commands' own. */
export const EXIT = {
  ok: 0,
  negative: 1,
  usage: 64,
  conflict: 65,
  unavailable: 69,
  internal: 70,
  busy: 75,
  lost: 76,
  notExecutable: 126,
  notFound: 127,
} as const;

export class CliError extends Error {
  constructor(
    readonly code: keyof typeof CLI_ERRORS,
    message: string,
  ) {
    super(message);
  }
}

const CLI_ERRORS = {
  USAGE: EXIT.usage,
  CONNECTION_FAILED: EXIT.unavailable,
  COMMAND_NOT_EXECUTABLE: EXIT.notExecutable,
  COMMAND_NOT_FOUND: EXIT.notFound,
};

const EXIT_BY_CODE: Record<string, number> = {
  ...CLI_ERRORS,
  LOCK_CONFIG: EXIT.usage,
  LOCK_CONFLICT: EXIT.conflict,
  LOCK_UNAVAILABLE: EXIT.unavailable,
  LOCK_TIMEOUT: EXIT.busy,
  LOCK_LOST: EXIT.lost,
};

export function codeOf(error: unknown): string {
  return error instanceof CliError || error instanceof LockError ? error.code : 'INTERNAL';
}

export function exitCodeOf(error: unknown): number {
  return EXIT_BY_CODE[codeOf(error)] ?? EXIT.internal;
}
