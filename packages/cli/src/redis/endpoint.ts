import { CliError } from '../exit.js';

export interface Endpoint {
  host: string;
  port: number;
  tls: boolean;
  username: string | undefined;
  password: string | undefined;
  database: number;
}

/** Its errors never quote the URL: in a malformed one, any part may be the password. */
export function parseEndpoint(text: string, defaultPort: number): Endpoint {
  try {
    const url = new URL(text);
    const wellFormed = /^rediss?:$/.test(url.protocol) && url.hostname && /^(\/\d*)?$/.test(url.pathname);
    if (wellFormed && !url.search && !url.hash) {
      return {
        host: url.hostname.replace(/^\[|\]$/g, ''),
        port: url.port ? Number(url.port) : defaultPort,
        tls: url.protocol === 'rediss:',
        username: decodeURIComponent(url.username) || undefined,
        password: decodeURIComponent(url.password) || undefined,
        database: Number(url.pathname.slice(1)),
      };
    }
  } catch {
    // Reported below.
  }
  throw new CliError(
    'USAGE',
    'A Redis URL is malformed. Write redis://host:port/database, or rediss:// for TLS, with no query. ' +
      'Credentials go before the host as user:password@, with any / ? # or % in them percent-encoded.',
  );
}

export function addressOf({ host, port }: { host?: string; port?: number }): string {
  return [host, port].join(':');
}
