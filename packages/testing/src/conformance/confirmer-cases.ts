import assert from 'node:assert/strict';
import { waitFor } from '../wait-for.js';
import { INCREMENT, READ, script, type Case, type Trial } from './trial.js';

/** Longer than any case, so only the case itself can end such a WAIT. */
const ENDLESS_MS = 600_000;

function waitIsBlocked(trial: Trial): Promise<void> {
  return waitFor(async () => (await trial.connections(/ flags=\w*b.* cmd=wait /)).length > 0);
}

export const confirmerCases: Case[] = [
  {
    name: 'the confirmer writes where run reads, and reports the replicas',
    async run(trial) {
      const confirmer = trial.confirmer();
      const call = script(INCREMENT, [trial.key()]);
      assert.deepEqual({ ...(await confirmer.run(call, 1, 20_000)) }, { reply: '1', acknowledged: 1 });
      assert.deepEqual({ ...(await confirmer.run(call, 0, 20_000)) }, { reply: '2', acknowledged: 0 });
      assert.equal(await trial.adapter.run(script(READ, call.keys)), '2');
      const unknown = { ...call, command: 'EVALSHA', script: '0'.repeat(40) } as const;
      await assert.rejects(confirmer.run(unknown, 1, 20_000), { message: /^NOSCRIPT/ });
    },
  },
  {
    name: 'confirmed calls keep their order, even when WAIT falls short',
    async run(trial) {
      const confirmer = trial.confirmer();
      const calls = [];
      for (let index = 0; index < 30; index++) {
        calls.push(confirmer.run(script(INCREMENT, [trial.key()]), index % 3, 20));
        if (index % 4 === 0) await trial.adapter.run(script(READ, [trial.key()]));
      }
      const results = await Promise.all(calls);
      assert.deepEqual(
        results.map(({ reply }) => Number(reply)),
        results.map((_, index) => index + 1),
      );
      assert.ok(results.every(({ acknowledged }) => acknowledged === 0 || acknowledged === 1));
    },
  },
  {
    name: "a paused replica confirms nothing, and WAIT does not block the user's connection",
    async run(trial) {
      const confirmer = trial.confirmer();
      const call = script(INCREMENT, [trial.key()]);
      const replica = await trial.replicaOf(trial.key());
      replica.pause();
      assert.equal((await confirmer.run(call, 1, 50)).acknowledged, 0);
      const blocked = confirmer.run(call, 1, ENDLESS_MS);
      await waitIsBlocked(trial);
      assert.equal(await trial.adapter.run(script(READ, call.keys)), '2');
      replica.resume();
      assert.equal((await blocked).acknowledged, 1);
    },
  },
  {
    name: 'a connection lost between the script and the answer to WAIT rejects the call',
    async run(trial) {
      const confirmer = trial.confirmer();
      const call = script(INCREMENT, [trial.key()]);
      const rejected = assert.rejects(confirmer.run(call, 2, ENDLESS_MS));
      await waitIsBlocked(trial);
      const [, id = ''] = /^id=(\d+)/.exec((await trial.connections(/ cmd=wait /)).join()) ?? [];
      await (await trial.primaryOf(trial.key())).command('CLIENT', 'KILL', 'ID', id);
      await rejected;
      assert.equal((await confirmer.run(call, 0, 5000)).reply, '2', 'the script must not have been resent');
    },
  },
  {
    name: 'a refused WAIT is returned beside the reply',
    async run(trial) {
      await trial.onEveryServer('ACL', 'SETUSER', trial.user, '-wait');
      const { reply, acknowledged } = await trial.confirmer().run(script(INCREMENT, [trial.key()]), 1, 5000);
      assert.equal(reply, '1');
      assert.match((acknowledged as Error).message, /^NOPERM/);
    },
  },
  {
    name: 'a blocked shard delays no other',
    topologies: ['cluster'],
    async run(trial) {
      const confirmer = trial.confirmer();
      const other = await trial.keyElsewhere(trial.key());
      const blocked = assert.rejects(confirmer.run(script(INCREMENT, [trial.key()]), 2, ENDLESS_MS));
      await waitIsBlocked(trial);
      assert.equal((await confirmer.run(script(INCREMENT, [other]), 1, 20_000)).acknowledged, 1);
      confirmer.close();
      await blocked;
    },
  },
  {
    name: 'a silent server is timed out, and used again once it answers',
    topologies: ['standalone'],
    async run(trial) {
      const confirmer = trial.confirmer();
      const call = script(READ, [trial.key()]);
      await confirmer.run(call, 0, 50);
      const primary = await trial.primaryOf(trial.key());
      primary.pause();
      await assert.rejects(confirmer.run(call, 1, 50));
      primary.resume();
      await waitFor(() => confirmer.run(call, 0, 50));
    },
  },
  {
    name: 'the confirmer and the subscriber leave a frozen primary for its successor',
    topologies: ['sentinel', 'cluster'],
    async run(trial) {
      const confirmer = trial.confirmer();
      const { subscriber, heard } = trial.listen();
      const key = trial.key();
      await subscriber.subscribe(key, false);
      assert.equal((await confirmer.run(script(INCREMENT, [key]), 1, 20_000)).acknowledged, 1);
      const [primary, successor] = [await trial.primaryOf(key), await trial.replicaOf(key)];
      await trial.deployment.replaceAfter(2000);
      primary.pause();
      await waitFor(() => confirmer.run(script(INCREMENT, [key]), 0, 50), { timeoutMs: 30_000 });
      // The node that is asked may hear of the promotion later than the confirmer did.
      await waitFor(async () => (await trial.primaryOf(key)) === successor);
      await waitFor(async () => {
        await successor.command('PUBLISH', key, 'moved');
        return heard.length > 0;
      });
      // A restart rejoins sooner than a thaw, which Sentinel takes many seconds to notice.
      await primary.restart();
      if (!trial.deployment.cluster) await primary.command('REPLICAOF', successor.host, `${successor.port}`);
    },
  },
];
