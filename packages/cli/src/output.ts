import table from 'text-table';
import { codeOf } from './exit.js';

/** Escapes whatever could move the cursor or reorder a line. The escapes are also valid in JSON strings. */
function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A misplaced argument is echoed in its error, and may be a URL. */
function withoutCredentials(text: string): string {
  return text.replace(/(redis[\w+-]*:\/+).*@/gis, '$1***@');
}

export function messageOf(error: unknown): string {
  // A host with several addresses fails with one error for each, and no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

export function printLine(text: string): void {
  console.log(printable(text));
}

export function printJson(value: unknown): void {
  printLine(JSON.stringify(value, (_key, field: unknown) => field ?? null));
}

export function printTable(rows: string[][]): void {
  console.log(table(rows.map((row) => row.map(printable))));
}

export function printError(error: unknown, json: boolean | undefined): void {
  const message = withoutCredentials(messageOf(error));
  const line = json ? JSON.stringify({ error: { code: codeOf(error), message } }) : `redlatch: ${message}`;
  console.error(printable(line));
}
