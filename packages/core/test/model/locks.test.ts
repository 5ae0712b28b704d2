import fc from 'fast-check';
import { pairsOf, scenario, type Scope } from '../support/index.js';
import { Clients } from './clients.js';
import { Driver, type Step, type Subject } from './driver.js';
import { checkSteps } from './property.js';

const loose = { order: 'loose', permits: 1 } as const;
const NAME_LISTS = ['ab', 'ba', 'bc', 'cab', 'aa', 'c'];

const SUBJECTS = {
  lock: { ...loose, call: (locks, name, { owner }) => ({ lock: locks.getLock(name, { owner }) }) },
  fair: {
    order: 'arrival',
    permits: 1,
    call: (locks, name, { owner }) => ({ lock: locks.getFairLock(name, { owner }) }),
  },
  'read-write': {
    order: 'alternate',
    permits: 1,
    call(locks, name, { owner, variant }) {
      const sides = locks.getReadWriteLock(name, { owner });
      return variant % 2 ? { lock: sides.writeLock() } : { lock: sides.readLock(), mode: 'read' };
    },
  },
  semaphore: {
    order: 'arrival',
    permits: 4,
    call: (locks, name, { owner, variant }) => ({
      lock: locks.getSemaphore(name, { owner, permits: 4 }),
      mode: 'permits',
      options: { permits: 1 + (variant % 4) },
    }),
  },
  multi: {
    ...loose,
    call(locks, name, { owner, variant }) {
      const names = [...NAME_LISTS[variant]].map((letter) => `${name} ${letter}`);
      return { lock: locks.getMultiLock(names, { owner }), names: [...new Set(names)] };
    },
  },
  striped: {
    ...loose,
    call: (locks, name, { owner, variant }) => ({
      lock: locks.getStripedLock(name, { owner, stripes: 2 }).for(variant),
    }),
  },
} satisfies Record<string, Subject>;

const step: fc.Arbitrary<Step> = fc.oneof(
  {
    weight: 3,
    arbitrary: fc.record({
      do: fc.constantFrom('lock', 'lock', 'lock', 'try', 'try', 'lock and expire'),
      client: fc.nat(2),
      owner: fc.constantFrom(undefined, undefined, 'ann', 'bob'),
      variant: fc.nat(NAME_LISTS.length - 1),
      resend: fc.boolean(),
    }),
  },
  {
    weight: 2,
    arbitrary: fc.record({
      do: fc.constantFrom('unlock', 'unlock', 'cancel', 'downgrade'),
      pick: fc.nat(20),
      resend: fc.boolean(),
    }),
  },
);

async function check(scope: Scope, subject: Subject, fault?: [string, string]): Promise<string[]> {
  const clients = await Clients.open(scope, fault);
  const seen = new Set<string>();
  await checkSteps(step, (steps, name) => new Driver(clients, subject, name, seen).run(steps));
  return [...seen].sort();
}

for (const [[kind, subject], driver] of pairsOf(Object.entries(SUBJECTS))) {
  const behaves = async (scope: Scope) => {
    const events = ['busy', 'cancellation', 'expiry', 'hand-over'];
    if (kind !== 'semaphore') events.push('re-entry');
    if (kind === 'read-write') events.push('downgrade', 'LockDeadlockError');
    expect(await check(scope, subject)).toEqual(events.sort());
  };
  scenario(`${kind} behaves as its model`, behaves, { drivers: [driver] });
}

const FAULTS: [title: string, subject: Subject, right: string, wrong: string][] = [
  ['a queue served from the back', SUBJECTS.fair, "or ring.previous(view, 'queue')", "or 'queue'"],
  [
    'readers that pass a waiting writer',
    SUBJECTS['read-write'],
    "not ring.first(view, 'queue') and holders",
    'holders',
  ],
  ['one permit too many', SUBJECTS.semaphore, '<= info.limit', '<= info.limit + 1'],
  [
    'a release that cannot be resent',
    SUBJECTS.lock,
    "and require('receipt').replayed(id) or",
    'and false or',
  ],
];

for (const [title, subject, ...fault] of FAULTS) {
  scenario(`the model exposes ${title}`, async (scope) => {
    await expect(check(scope, subject, fault)).rejects.toThrow(
      /out of turn|was granted, not busy|LockLostError/,
    );
  });
}
