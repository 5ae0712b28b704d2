/**
 * Copies only the message and code. Clients attach the failed command to an error, and Redis quotes the
 * arguments of an unknown one; for AUTH and HELLO, either holds the password.
 */
export function plainError(cause: unknown): Error {
  if (typeof cause !== 'object' || cause === null) return new Error(String(cause));
  const { message, code } = cause as { message?: string; code?: string };
  const text = message?.replace(/, with args beginning with:.*/s, '') ?? '';
  const error = new Error(text === '' ? (code ?? cause.constructor.name) : text);
  return code === undefined ? error : Object.assign(error, { code });
}
