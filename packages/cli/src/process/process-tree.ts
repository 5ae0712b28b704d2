import { readdirSync, readFileSync } from 'node:fs';

interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  session: number;
}

function livingProcesses(): ProcessEntry[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
        const [state, parent, group, session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
        if (state === 'Z') return [];
        return { pid: Number(pid), parent: Number(parent), group: Number(group), session: Number(session) };
      } catch {
        return []; // It has ended since the listing.
      }
    });
}

/** Returns whether any process got the signal. */
export function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}

/** A session leader and everything that it started. */
export class ProcessTree {
  /** Remembered, because a child in a session of its own can be traced only while its parent lives. */
  private readonly sessions: Set<number>;

  constructor(readonly leader: number) {
    this.sessions = new Set([leader]);
  }

  /** Returns whether any process got the signal; 0 only asks. */
  signal(signal: NodeJS.Signals | 0): boolean {
    return [...this.groups()].filter((group) => signalGroup(group, signal)).length > 0;
  }

  /** Children such as `timeout` leave the leader's group. Only Linux shows where they went. */
  private groups(): Set<number> {
    if (process.platform !== 'linux') return new Set([this.leader]);
    const processes = livingProcesses();
    const groups = new Set<number>();
    // The loop also visits the sessions that it adds.
    for (const session of this.sessions) {
      const members = processes.filter((entry) => entry.session === session);
      const pids = new Set(members.map(({ pid }) => pid));
      for (const { group } of members) groups.add(group);
      for (const entry of processes) if (pids.has(entry.parent)) this.sessions.add(entry.session);
    }
    return groups;
  }
}
