import { CliError, EXIT } from '../exit.js';
import { messageOf, printJson, printTable } from '../output.js';
import { connect, type GlobalOptions } from '../redis/connect.js';
import { LOCKING_CHECK, SERVER_CHECKS, type Check, type Subject, type Verdict } from './doctor-checks.js';

type Finding = Verdict & { server: string; check: string };

const REACH_FIX = 'Check that the server is up, and the address, credentials and TLS in its URL.';

async function examine(check: Check, subject: Subject, server: string): Promise<Finding> {
  const { ifRefused } = check;
  const verdict = await check.run(subject).catch((error: unknown): Verdict => {
    const detail = messageOf(error);
    return error instanceof CliError
      ? { status: 'fail', detail, fix: REACH_FIX }
      : { status: ifRefused.status, detail, fix: ifRefused.fix(subject.prefix) };
  });
  return { server, check: check.name, ...verdict };
}

export async function doctor(options: GlobalOptions): Promise<number> {
  const deployment = await connect(options);
  const subjects = deployment.connections.flatMap((connection) =>
    connection.primaries().map((server) => ({ server, connection, deployment, prefix: options.prefix })),
  );
  const findings: Finding[] = deployment.unreachable.map(({ address, reason }) => ({
    server: address,
    check: 'connection',
    status: 'fail',
    detail: reason,
    fix: REACH_FIX,
  }));
  // One at a time, so that no check shows up in the latency.
  for (const subject of subjects) {
    for (const check of SERVER_CHECKS) findings.push(await examine(check, subject, subject.server.address));
  }
  if (subjects[0]) findings.push(await examine(LOCKING_CHECK, subjects[0], '*'));

  if (options.json) {
    printJson(findings);
  } else {
    const rows = findings.flatMap((finding) => [
      [finding.status, finding.server, finding.check, finding.detail],
      ...(finding.status === 'ok' ? [] : [['', '', '', `Fix: ${finding.fix}`]]),
    ]);
    printTable([['STATUS', 'SERVER', 'CHECK', 'FINDING'], ...rows]);
  }
  return findings.some(({ status }) => status === 'fail') ? EXIT.negative : EXIT.ok;
}
