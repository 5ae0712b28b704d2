import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { HOST } from './ports.js';

export const TLS_ARGS =
  '--tls-cert-file cert.pem --tls-key-file key.pem --tls-ca-cert-file cert.pem --tls-auth-clients no'.split(
    ' ',
  );

const OPENSSL_ARGS = [
  ...'req -x509 -nodes -days 2 -newkey rsa:2048 -keyout key.pem -out cert.pem -subj /CN=localhost'.split(' '),
  ...['-addext', `subjectAltName=IP:${HOST},DNS:localhost`],
];

/** Writes a self-signed certificate for loopback where `TLS_ARGS` expects it, and resolves to its PEM text. */
export async function createCertificate(folder: string): Promise<string> {
  await promisify(execFile)('openssl', OPENSSL_ARGS, { cwd: folder });
  return readFile(join(folder, 'cert.pem'), 'utf8');
}
